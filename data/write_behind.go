package data

import (
	"bufio"
	"cmp"
	"io"
)

// writeBehind passes what write writes on to w from another goroutine, so that making bytes and storing them overlap.
func writeBehind(w io.Writer, write func(io.Writer) error) error {
	r, pipe := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(w, r, make([]byte, bufferSize))
		r.CloseWithError(err)
		stored <- err
	}()
	defer func() { _ = pipe.Close() }() // also if write panics
	buffered := bufio.NewWriterSize(pipe, bufferSize)
	return cmp.Or(write(buffered), buffered.Flush(), pipe.Close(), <-stored)
}
