package boost

import (
	"fmt"
	"os"
	"runtime"

	"github.com/edsrzf/mmap-go"

	"github.com/lockstep/lockstep/internal/raw"
)

// spillAbove is the most bytes that a spill keeps on the heap.
const spillAbove = 64 << 20

// spill is memory that grows with the rows. When large it is a mapped file, which the system may page out.
// Its bytes are valid until the next reset, and while the spill itself is reachable.
type spill struct {
	mapped  mmap.MMap
	cleanup runtime.Cleanup
}

// reset returns so many zeros.
func (s *spill) reset(size int) ([]byte, error) {
	if s.mapped != nil {
		s.cleanup.Stop()
		unmap(s.mapped)
		s.mapped = nil
	}
	if size <= spillAbove {
		return raw.Make[byte](size), nil
	}
	var err error
	if s.mapped, err = mapZeros(size); err != nil {
		return nil, fmt.Errorf("cannot keep %d MiB of boosting's rows in %s: %w: free some space there, or set TMPDIR to another folder", size>>20, os.TempDir(), err)
	}
	s.cleanup = runtime.AddCleanup(s, unmap, s.mapped)
	return s.mapped, nil
}

func unmap(m mmap.MMap) { _ = m.Unmap() }

func mapZeros(size int) (mmap.MMap, error) {
	f, err := os.CreateTemp("", "lockstep-boost-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	_ = os.Remove(f.Name()) // so that a kill leaves nothing
	// Writing claims the space now. In a sparse file, a full disk would be a crash later.
	zeros := make([]byte, 2<<20)
	for left := size; left > 0; left -= len(zeros) {
		if _, err := f.Write(zeros[:min(left, len(zeros))]); err != nil {
			return nil, err
		}
	}
	return mmap.Map(f, mmap.RDWR, 0)
}
