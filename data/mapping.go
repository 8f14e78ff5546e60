package data

import (
	"errors"
	"os"

	"github.com/edsrzf/mmap-go"
)

// mapping is an open file, mapped read-only. Its pages are shared between
// processes and never count as heap.
type mapping struct {
	file  *os.File
	bytes mmap.MMap
}

// mapFile takes over f, and closes it on failure.
func mapFile(f *os.File) (*mapping, error) {
	m := &mapping{file: f}
	info, err := f.Stat()
	if err == nil && info.Size() > 0 { // an empty mapping is an error
		m.bytes, err = mmap.Map(f, mmap.RDONLY, 0)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return m, nil
}

func (m *mapping) close() error {
	var err error
	if m.bytes != nil {
		err = m.bytes.Unmap()
	}
	return errors.Join(err, m.file.Close())
}
