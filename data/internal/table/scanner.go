package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	maxRowBytes = 16 << 20
	maxColumns  = 100_000
)

var tooManyColumns = fmt.Sprintf("a table may have at most %d columns: give wider data as a .npy file", maxColumns)

// scanner splits text into rows of trimmed cells, as RFC 4180 does. Unlike encoding/csv it
// bounds a row, allocates nothing for one, and accepts lone CRs and spaces around quotes.
type scanner struct {
	r     io.Reader
	ends  [256]bool // the bytes that end a cell
	split byte

	buf    []byte
	unread []byte // the end of buf
	eof    bool
	offset int64 // of unread in the text

	cells    [][]byte // valid until the next scan
	quoted   bool     // whether any of them was
	line     int      // on which cells begin
	nextLine int
}

// syntaxError is a fault in one row, after which skipLine can go on.
type syntaxError struct {
	column  int
	problem string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("column %d: %s", e.column, e.problem) }

var errIncomplete = errors.New("the row goes on past the buffer")

func newScanner(r io.Reader, separator byte, line int) *scanner {
	s := &scanner{r: r, split: separator, nextLine: line, buf: make([]byte, 64<<10)}
	s.ends[separator], s.ends['\n'], s.ends['\r'] = true, true, true
	return s
}

// scan reads the next row, which may be blank. After the last it returns io.EOF.
func (s *scanner) scan() error {
	s.line = s.nextLine
	for {
		if s.eof && len(s.unread) == 0 {
			return io.EOF
		}
		if err := s.parseRow(); err == nil || !errors.Is(err, errIncomplete) {
			return err
		}
		if err := s.fill(); err != nil {
			return err
		}
	}
}

func (s *scanner) fill() error {
	if len(s.unread) >= maxRowBytes {
		return &syntaxError{len(s.cells) + 1, fmt.Sprintf("the row is longer than the limit of %d MiB: look for a quote that is never closed", maxRowBytes>>20)}
	}
	if len(s.unread) == len(s.buf) {
		s.buf = slices.Grow(s.buf, len(s.buf))[:2*len(s.buf)]
	}
	kept := copy(s.buf, s.unread)
	n, err := io.ReadFull(s.r, s.buf[kept:])
	s.unread = s.buf[:kept+n]
	if s.eof = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); s.eof {
		return nil
	}
	return err
}

// parseRow consumes a row only if all of it is in the buffer.
func (s *scanner) parseRow() error {
	text, lines := s.unread, 1
	s.cells, s.quoted = s.cells[:0], false
	for i := 0; ; i++ {
		start := i
		for i < len(text) && !s.ends[text[i]] {
			i++
		}
		cell := trim(text[start:i])
		if len(cell) > 0 && cell[0] == '"' {
			var err error
			if cell, i, err = s.parseQuoted(start + bytes.IndexByte(text[start:], '"') + 1); err != nil {
				return err
			}
			s.quoted = true
			lines += bytes.Count(text[start:i], []byte{'\n'})
		}
		if len(s.cells) == maxColumns {
			return &syntaxError{maxColumns + 1, tooManyColumns}
		}
		s.cells = append(s.cells, cell)
		if i < len(text) && text[i] == s.split {
			continue
		}
		if i+1 >= len(text) && !s.eof { // even a CR may be half of a line's end
			return errIncomplete
		}
		s.endRow(i, lines)
		return nil
	}
}

// parseQuoted returns the cell whose content begins at start, and where it ends.
func (s *scanner) parseQuoted(start int) (cell []byte, end int, err error) {
	text, doubled := s.unread, false
	for end = start; ; end, doubled = end+1, true {
		n := bytes.IndexByte(text[end:], '"')
		if n < 0 && !s.eof {
			return nil, 0, errIncomplete
		} else if n < 0 {
			return nil, 0, &syntaxError{len(s.cells) + 1, "a quote is never closed: close it, or check whether the file is truncated"}
		}
		if end += n + 1; end == len(text) || text[end] != '"' {
			break
		}
	}
	if cell = text[start : end-1]; doubled {
		cell = bytes.ReplaceAll(cell, []byte(`""`), []byte(`"`))
	}
	for ; end < len(text) && !s.ends[text[end]]; end++ {
		if text[end] != ' ' && text[end] != '\t' {
			return nil, 0, &syntaxError{len(s.cells) + 1, `text follows a closing quote: quote the whole cell, and write a quote inside it as ""`}
		}
	}
	return trim(cell), end, nil
}

// endRow consumes the text before end and the line's end that is there.
func (s *scanner) endRow(end, lines int) {
	if bytes.HasPrefix(s.unread[end:], []byte("\r\n")) {
		end++
	}
	end = min(end+1, len(s.unread))
	s.unread, s.offset, s.nextLine = s.unread[end:], s.offset+int64(end), s.nextLine+lines
}

// skipLine passes over the first line of a row that scan refused.
func (s *scanner) skipLine() bool {
	end := bytes.IndexAny(s.unread, "\r\n")
	if end >= 0 {
		s.endRow(end, 1)
	}
	return end >= 0
}

func trim(cell []byte) []byte {
	// As signed bytes, both spaces and the parts of wider characters are at most ' '.
	if len(cell) > 0 && int8(cell[0]) > ' ' && int8(cell[len(cell)-1]) > ' ' {
		return cell
	}
	return bytes.TrimSpace(cell)
}

// filled counts the cells that are not blank.
func filled(cells [][]byte) int {
	n := 0
	for _, cell := range cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}
