// Package source opens the files that users name, for the readers.
package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lockstep/lockstep/internal/ctxio"
)

// A compressed file may expand to freeExpansion bytes, and beyond that to maxRatio times its size.
// Real data stays far below the ratio; a file built to fill the disk does not.
const (
	freeExpansion = 256 << 20
	maxRatio      = 500
)

const bufferSize = 128 << 10

// MaxExpansion returns how many bytes a compressed file of some size may expand to.
func MaxExpansion(size int64) int64 { return max(freeExpansion, maxRatio*size) }

// ExpansionError refuses a file that goes past MaxExpansion.
func ExpansionError(path, cure string) error {
	return fmt.Errorf("%s expands to more than %d times its size: if that is right, %s", path, maxRatio, cure)
}

// Stored is the bytes of a regular file, as they are stored.
type Stored struct {
	*io.SectionReader
	file *os.File
}

// OpenStored opens a file for reading at any offset.
func OpenStored(path string) (*Stored, error) {
	info, err := os.Stat(path) // first, because opening a pipe blocks
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w (in a job file, a relative path starts at that file's folder)", path, fs.ErrNotExist)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a folder, pipe or device: name a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Stored{io.NewSectionReader(f, 0, info.Size()), f}, nil
}

// Close closes the file.
func (s *Stored) Close() { _ = s.file.Close() }

// File is the content of a file, decompressed if need be. Its errors name the file.
type File struct {
	path    string
	file    *Stored
	content io.Reader
	allowed int64 // bytes that gzip may still yield
	gzipped bool
}

// Stored returns the file's bytes, and whether they are its content.
func (f *File) Stored() (*Stored, bool) { return f.file, !f.gzipped }

// Hash returns a quick hash of the file's bytes as they are stored.
func Hash(ctx context.Context, path string) (xxh3.Uint128, error) {
	f, err := OpenStored(path)
	if err != nil {
		return xxh3.Uint128{}, err
	}
	defer f.Close()
	hash := xxh3.New()
	_, err = io.CopyBuffer(hash, ctxio.Reader(ctx, metered(ctx, path, f)), make([]byte, min(bufferSize, f.Size()+1)))
	return hash.Sum128(), err
}

// Open opens a file. It knows gzip by content, whatever the name.
func Open(ctx context.Context, path string) (*File, error) {
	file, err := OpenStored(path)
	if err != nil {
		return nil, err
	}
	stored := bufio.NewReaderSize(metered(ctx, path, file), bufferSize)
	f := &File{path: path, file: file, content: stored, allowed: MaxExpansion(file.Size())}
	if magic, _ := stored.Peek(2); string(magic) == "\x1f\x8b" {
		f.gzipped = true
		if f.content, err = gzip.NewReader(stored); err != nil {
			f.Close()
			return nil, f.damaged(err)
		}
	}
	f.content = ctxio.Reader(ctx, f.content)
	return f, nil
}

// OpenText opens a file as UTF-8, whichever encoding its byte-order mark names.
func OpenText(ctx context.Context, path string) (*Text, error) {
	f, err := Open(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Text{transform.NewReader(f, unicode.BOMOverride(transform.Nop)), f.Close}, nil
}

// Text is an open text file.
type Text struct {
	io.Reader
	Close func()
}

func (f *File) Read(p []byte) (int, error) {
	n, err := f.content.Read(p)
	if !f.gzipped || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return n, err
	}
	if f.allowed -= int64(n); f.allowed < 0 {
		return n, ExpansionError(f.path, "decompress it yourself")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = f.damaged(err)
	}
	return n, err
}

// damaged does not wrap the cause, which a reader could take for the plain end of its input.
func (f *File) damaged(cause error) error {
	return fmt.Errorf("%s is a truncated or damaged gzip file (%s): download or compress it again", f.path, cause.Error())
}

// Close closes the file.
func (f *File) Close() { f.file.Close() }
