// Package idx reads the IDX format of the MNIST files: two zero bytes, an element
// type, a rank, the dimensions, and the elements, all big-endian.
package idx

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/raw"
)

const (
	maxRank     = 8
	maxRowWidth = 1 << 26 // values in one row
	chunk       = 32 << 10
)

type elementType struct {
	size   int
	decode func([]byte) float64
}

const unsignedByte = 0x08

var elementTypes = map[byte]elementType{
	unsignedByte: {1, func(b []byte) float64 { return float64(b[0]) }},
	0x09:         {1, func(b []byte) float64 { return float64(int8(b[0])) }},
	0x0b:         {2, func(b []byte) float64 { return float64(int16(binary.BigEndian.Uint16(b))) }},
	0x0c:         {4, func(b []byte) float64 { return float64(int32(binary.BigEndian.Uint32(b))) }},
	0x0d:         {4, func(b []byte) float64 { return float64(math.Float32frombits(binary.BigEndian.Uint32(b))) }},
	0x0e:         {8, func(b []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(b)) }},
}

// File is an IDX file whose header has been read.
type File struct {
	Path string
	Rows int
	// Shape is that of one row, and Width its number of values.
	Shape []int
	Width int
	// Bytes says that the elements are unsigned bytes.
	Bytes bool

	element elementType
	content *source.File
}

// Open reads the header of a file.
func Open(ctx context.Context, path string) (*File, error) {
	content, err := source.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, Width: 1, content: content}
	if err := f.readHeader(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { f.content.Close() }

func (f *File) readHeader() error {
	var magic [4]byte
	if err := f.read(magic[:], "its header"); err != nil {
		return err
	}
	f.element, f.Bytes = elementTypes[magic[2]], magic[2] == unsignedByte
	rank := int(magic[3])
	if magic[0] != 0 || magic[1] != 0 || f.element.size == 0 || rank < 1 || rank > maxRank {
		return fmt.Errorf("%s is not an IDX file (it begins %q); a CSV file goes under `table`, with `label`", f.Path, magic)
	}
	dimensions := make([]byte, 4*rank)
	if err := f.read(dimensions, "its header"); err != nil {
		return err
	}
	f.Rows = int(binary.BigEndian.Uint32(dimensions))
	for i := 1; i < rank; i++ {
		d := int(binary.BigEndian.Uint32(dimensions[4*i:]))
		f.Shape = append(f.Shape, d)
		if f.Width *= d; f.Width > maxRowWidth {
			return fmt.Errorf("%s declares rows of more than %d values, the limit: check that its header is big-endian", f.Path, maxRowWidth)
		}
	}
	if f.Rows == 0 || f.Width == 0 {
		return fmt.Errorf("%s holds no data: it declares %d rows of %d values", f.Path, f.Rows, f.Width)
	}
	return nil
}

func (f *File) read(dst []byte, what string) error {
	_, err := io.ReadFull(f.content, dst)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s is truncated: it ends within %s; download or write it again", f.Path, what)
	}
	return err
}

// chunks passes all the elements to use, as they are stored, and checks that the file ends with them.
func (f *File) chunks(use func(first int, elements []byte) error) error {
	buf := make([]byte, chunk*f.element.size)
	what := fmt.Sprintf("the %d rows that its header declares", f.Rows)
	for first, total := 0, f.Rows*f.Width; first < total; first += chunk {
		elements := buf[:min(chunk, total-first)*f.element.size]
		if err := f.read(elements, what); err != nil {
			return err
		}
		if err := use(first, elements); err != nil {
			return err
		}
	}
	// Reading to the end is also what checks a gzip file's checksum.
	if _, err := io.ReadFull(f.content, buf[:1]); err == nil {
		return fmt.Errorf("%s goes on after %s: correct the header, or write the file again", f.Path, what)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// CopyBytes writes the elements of a file of unsigned bytes to w.
func (f *File) CopyBytes(w io.Writer) error {
	return f.chunks(func(_ int, elements []byte) error {
		_, err := w.Write(elements)
		return err
	})
}

// CopyAs writes the elements of f to w as little-endian values of type F. Each must be finite as a float32.
func CopyAs[F float32 | float64](w io.Writer, f *File) error {
	buf := make([]F, chunk)
	return f.chunks(func(first int, elements []byte) error {
		values := buf[:len(elements)/f.element.size]
		for i := range values {
			value := f.element.decode(elements[i*f.element.size:])
			if !(math.Abs(value) <= math.MaxFloat32) {
				return fmt.Errorf("%s: value %d of row %d (counting from 0) is %v, which is not a finite float32: replace it, or remove the row",
					f.Path, (first+i)%f.Width, (first+i)/f.Width, value)
			}
			values[i] = F(value)
		}
		_, err := w.Write(raw.Bytes(values))
		return err
	})
}
