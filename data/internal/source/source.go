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

// A gzip file may expand to freeExpansion bytes, and beyond that to maxRatio times its size.
// Real data stays far below the ratio; a file built to fill the disk does not.
const (
	freeExpansion = 256 << 20
	maxRatio      = 500
)

const bufferSize = 128 << 10

// File is the content of a file, decompressed if need be. Its errors name the file.
type File struct {
	path    string
	file    *os.File
	content io.Reader
	allowed int64 // bytes that gzip may still yield
	gzipped bool
}

func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path) // first, because opening a pipe blocks
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, 0, fmt.Errorf("%s: %w (a relative path starts at the job file's folder)", path, fs.ErrNotExist)
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, fmt.Errorf("%s is a folder, pipe or device: name a file", path)
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// Hash returns a quick hash of the file's bytes as they are stored.
func Hash(ctx context.Context, path string) (xxh3.Uint128, error) {
	f, _, err := openRegular(path)
	if err != nil {
		return xxh3.Uint128{}, err
	}
	defer func() { _ = f.Close() }()
	hash := xxh3.New()
	_, err = io.CopyBuffer(hash, ctxio.Reader(ctx, f), make([]byte, bufferSize))
	return hash.Sum128(), err
}

// Open opens a file. It knows gzip by content, whatever the name.
func Open(ctx context.Context, path string) (*File, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	stored := bufio.NewReaderSize(file, bufferSize)
	f := &File{path: path, file: file, content: stored, allowed: max(freeExpansion, maxRatio*size)}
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
		return n, fmt.Errorf("%s expands to more than %d times its size: if that is right, decompress it yourself", f.path, maxRatio)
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
func (f *File) Close() { _ = f.file.Close() }
