// Package array reads arrays of numbers whose first dimension is the row: NumPy's .npy
// files, and the IDX files of MNIST. It knows them by content, whatever the name.
package array

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/lockstep/lockstep/data/internal/source"
)

const (
	maxRank     = 8
	maxRowWidth = 1 << 26 // values in one row
	maxRows     = 1 << 32
	chunk       = 32 << 10
)

// File is an array whose header has been read. Its elements are then read in order.
type File struct {
	Path string
	Rows int
	// Shape is that of one row, and Width its number of values.
	Shape []int
	Width int
	// Bytes says that the elements are unsigned bytes, and Whole that they are integers of any size.
	Bytes, Whole bool

	element element
	order   binary.ByteOrder
	file    *source.File
	content io.Reader
	done    int // elements
	buf     []byte
}

// Open reads the header of a file.
func Open(ctx context.Context, path string) (*File, error) {
	file, err := source.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, Width: 1, file: file, content: file}
	if err := f.readHeader(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { f.file.Close() }

func (f *File) readHeader() error {
	var magic [4]byte
	var dimensions []int
	err := f.read(magic[:], "its header")
	switch {
	case err != nil:
	case string(magic[:]) == npyMagic:
		dimensions, err = f.readNPY()
	case string(magic[:2]) == "PK":
		err = fmt.Errorf("%s is a zip archive, such as .npz or .pt: save each array by itself, with numpy.save", f.Path)
	default:
		dimensions, err = f.readIDX(magic)
	}
	if err != nil {
		return err
	}
	if len(dimensions) == 0 || len(dimensions) > maxRank {
		return fmt.Errorf("%s has %d dimensions: it needs from 1 to %d, of which the first is the row", f.Path, len(dimensions), maxRank)
	}
	f.Rows, f.Shape = dimensions[0], dimensions[1:]
	for _, d := range f.Shape {
		if f.Width *= max(0, min(d, maxRowWidth+1)); f.Width > maxRowWidth {
			return fmt.Errorf("%s declares rows of more than %d values, the limit: check its header", f.Path, maxRowWidth)
		}
	}
	if f.Rows > maxRows {
		return fmt.Errorf("%s declares more than %d rows, the limit: check its header", f.Path, maxRows)
	}
	if f.Rows <= 0 || f.Width == 0 {
		return fmt.Errorf("%s holds no data: it declares %d rows of %d values", f.Path, f.Rows, f.Width)
	}
	return nil
}

var idxElements = map[byte]string{0x08: "u1", 0x09: "i1", 0x0b: "i2", 0x0c: "i4", 0x0d: "f4", 0x0e: "f8"}

// readIDX reads a header of two zero bytes, an element type, a rank and the dimensions, all big-endian.
func (f *File) readIDX(magic [4]byte) ([]int, error) {
	if f.setElement(idxElements[magic[2]], true); magic[0] != 0 || magic[1] != 0 || f.element.size == 0 {
		return nil, fmt.Errorf("%s is not an IDX file or a .npy file (it begins %q); a CSV file needs a job that has `table` and `label`", f.Path, magic)
	}
	stored, dimensions := make([]byte, 4*int(magic[3])), make([]int, magic[3])
	err := f.read(stored, "its header")
	for i := range dimensions {
		dimensions[i] = int(binary.BigEndian.Uint32(stored[4*i:]))
	}
	return dimensions, err
}

func (f *File) read(dst []byte, what string) error {
	_, err := io.ReadFull(f.content, dst)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s is truncated: it ends within %s; download or write it again", f.Path, what)
	}
	return err
}

func (f *File) declared() string { return fmt.Sprintf("the %d rows that its header declares", f.Rows) }

func (f *File) tooLong() error {
	return fmt.Errorf("%s goes on after %s: correct the header, or write the file again", f.Path, f.declared())
}

// Left returns the number of elements that have not been read.
func (f *File) Left() int { return f.Rows*f.Width - f.done }

// ReadStored fills dst with the next elements, as they are stored. With the last, it checks that the file ends.
func (f *File) ReadStored(dst []byte) error {
	if err := f.read(dst, f.declared()); err != nil {
		return err
	}
	if f.done += len(dst) / f.element.size; f.Left() > 0 {
		return nil
	}
	// Reading to the end is also what checks a gzip file's checksum.
	if _, err := io.ReadFull(f.content, make([]byte, 1)); err == nil {
		return f.tooLong()
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Read fills dst with the next elements of f. Each must be finite as a float32.
func Read[F float32 | float64](f *File, dst []F) error {
	size := f.element.size
	if f.buf == nil {
		f.buf = make([]byte, chunk*size)
	}
	for ; len(dst) > 0; dst = dst[min(chunk, len(dst)):] {
		first, values := f.done, dst[:min(chunk, len(dst))]
		if err := f.ReadStored(f.buf[:len(values)*size]); err != nil {
			return err
		}
		for i := range values {
			value := f.element.decode(f.order, f.buf[i*size:])
			if !(math.Abs(value) <= math.MaxFloat32) {
				return fmt.Errorf("%s: value %d of row %d (counting from 0) is %v, which is not a finite float32: replace it, or remove the row",
					f.Path, (first+i)%f.Width, (first+i)/f.Width, value)
			}
			values[i] = F(value)
		}
	}
	return nil
}
