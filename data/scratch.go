package data

import (
	"io"
	"os"
)

// scratch holds a reader's rows in files, so that the heap does not grow with the data.
type scratch struct {
	cache *Cache
	files []*mapping
}

// spool returns what write writes. The bytes are read-only, and valid until close.
func (s *scratch) spool(write func(io.Writer) error) ([]byte, error) {
	f, err := s.cache.createPartial()
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name()) // so that a kill leaves nothing
	if err := writeBehind(cacheWriter{f}, write); err != nil {
		_ = f.Close()
		return nil, err
	}
	m, err := mapFile(f)
	if err != nil {
		return nil, cacheError(err)
	}
	s.files = append(s.files, m)
	return m.bytes, nil
}

func (s *scratch) close() {
	for _, m := range s.files {
		_ = m.close()
	}
}
