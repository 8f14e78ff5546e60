package array

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
)

const (
	npyMagic = "\x93NUM"
	// maxHeader is all that version 1 allows. Only records with named fields need more.
	maxHeader = 1 << 16
	// blockBytes is about how much of a file in Fortran order is transposed at once.
	blockBytes = 16 << 20
)

// readNPY reads the rest of a NumPy header, and returns the array's dimensions.
func (f *File) readNPY() ([]int, error) {
	head := append([]byte(npyMagic), make([]byte, 8)...) // to the end of the longest form of the header's length
	if err := f.read(head[len(npyMagic):], "its header"); err != nil {
		return nil, err
	}
	size := 12 + int(binary.LittleEndian.Uint32(head[8:]))
	if head[6] == 1 {
		size = 10 + int(binary.LittleEndian.Uint16(head[8:]))
	}
	if size < len(head) || size > maxHeader {
		return nil, fmt.Errorf("%s has a damaged header: write it again with numpy.save", f.Path)
	}
	head = append(head, make([]byte, size-len(head))...)
	if err := f.read(head[12:], "its header"); err != nil {
		return nil, err
	}
	header, err := parseNPY(head)
	if err != nil {
		return nil, fmt.Errorf("%s has a damaged header (%w): write it again with numpy.save", f.Path, err)
	}

	descr := strings.Trim(header.Descr.Type, `'"`)
	if len(descr) == 3 && strings.Contains("<>|", descr[:1]) {
		f.setElement(descr[1:], descr[0] == '>')
	}
	if f.element.size == 0 {
		return nil, fmt.Errorf("%s holds %.60s, not plain numbers: save it as numbers, such as with array.astype('float32')", f.Path, header.Descr.Type)
	}
	if shape := header.Descr.Shape; header.Descr.Fortran && len(shape) > 1 {
		stored, ok := f.file.Stored()
		if !ok {
			return nil, fmt.Errorf("%s is in Fortran order, which cannot be read through gzip: decompress it, or save numpy.ascontiguousarray(array)", f.Path)
		}
		f.content = &transposer{File: f, stored: io.NewSectionReader(stored, int64(size), stored.Size()-int64(size))}
	}
	return header.Descr.Shape, nil
}

func parseNPY(head []byte) (header npy.Header, err error) {
	defer func() {
		if recover() != nil { // the library slices a header without checking it
			err = errors.New("its keys are not as NumPy writes them")
		}
	}()
	r, err := npy.NewReader(bytes.NewReader(head))
	if err != nil {
		return header, err
	}
	return r.Header, nil
}

// transposer reads an array that is stored in Fortran order, as pandas often gives it, row by row.
type transposer struct {
	*File
	stored *io.SectionReader
	next   int // row
	block  []byte
	unread []byte
}

func (t *transposer) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		if err := t.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *transposer) fill() error {
	size := t.element.size
	switch want := int64(t.Rows) * int64(t.Width*size); {
	case t.stored.Size() < want:
		return io.ErrUnexpectedEOF
	case t.stored.Size() > want:
		return t.tooLong()
	case t.next == t.Rows:
		return io.EOF
	}
	rows := min(t.Rows-t.next, max(1, blockBytes/(t.Width*size)))
	t.block = slices.Grow(t.block[:0], rows*t.Width*size)[:rows*t.Width*size]
	run := make([]byte, rows*size)
	for stored := range t.Width {
		if _, err := t.stored.ReadAt(run, int64((stored*t.Rows+t.next)*size)); err != nil {
			return err
		}
		at, rest := 0, stored // the same indexes, with the last one running fastest
		for _, d := range t.Shape {
			at, rest = at*d+rest%d, rest/d
		}
		for row := range rows {
			copy(t.block[(row*t.Width+at)*size:], run[row*size:(row+1)*size])
		}
	}
	t.next, t.unread = t.next+rows, t.block
	return nil
}
