package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/data/internal/source"
)

// eachLine calls use with each row below the header of a text part, with a cell for each of its names.
// A row of empty cells is a row if it has them all: that is how programs write one in which all is missing.
func (p *part) eachLine(ctx context.Context, use func(line int, cells [][]byte) error) error {
	text, err := source.OpenText(ctx, p.path)
	if err != nil {
		return err
	}
	defer text.Close()
	if _, err := io.CopyN(io.Discard, text, p.header.end); err != nil {
		return fmt.Errorf("%s changed while it was being read: %w", p.path, err)
	}
	s, firstWidth := newScanner(text, p.header.separator, p.header.nextLine), 0
	for {
		if err := s.scan(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return scanError(p.path, s, err)
		}
		if !slices.ContainsFunc(s.cells, func(cell []byte) bool { return len(cell) > 0 }) {
			if len(s.cells) != len(p.names) || len(s.cells) == 1 && !s.quoted {
				continue
			}
		} else if firstWidth == 0 {
			firstWidth = len(s.cells)
		}
		if err := p.checkRow(s, firstWidth); err != nil {
			return err
		}
		if err := use(s.line, s.cells[:len(p.names)]); err != nil {
			return err
		}
	}
}

func scanError(path string, s *scanner, err error) error {
	if _, ok := errors.AsType[*syntaxError](err); ok {
		return fmt.Errorf("%s:%d: %w", path, s.line, err)
	}
	return err
}

// checkRow refuses a row that does not fit the header, and pads one that lacks only unnamed columns.
func (p *part) checkRow(s *scanner, firstWidth int) error {
	width, want := len(s.cells), len(p.names)
	// A row that is wider than its neighbours has had a cell split, even if what it gained is blank.
	if width > want && (width != firstWidth || filled(s.cells[want:]) > 0) {
		return fmt.Errorf("%s: the row has %d cells, but the header has %d: put quotes round any cell that contains %q, or name column %d",
			p.where(s.line), width, want, p.header.separator, want+1)
	}
	if width < want && filled(p.header.cells[width:]) > 0 {
		return fmt.Errorf("%s: the row ends before column %q, with %d cells of %d: complete or remove it, and check whether the file is truncated",
			p.where(s.line), p.names[width], width, want)
	}
	for len(s.cells) < want {
		s.cells = append(s.cells, nil)
	}
	if slices.EqualFunc(s.cells[:want], p.header.cells, bytes.Equal) {
		return fmt.Errorf("%s: the row repeats the header: remove the line", p.where(s.line))
	}
	return nil
}
