//go:build !linux

package checkpoint

import (
	"io"
	"os"
)

func fill(f *os.File, r io.Reader) error {
	_, err := io.Copy(f, r)
	return err
}
