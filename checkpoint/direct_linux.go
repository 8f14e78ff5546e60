package checkpoint

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// directBlock is a multiple of any disk's sector, and large enough to keep the disk busy.
const directBlock = 1 << 20

// fill writes the content of r to f, past the page cache where the file system allows it.
// Filling that cache takes several times the processor time, which training would lose.
func fill(f *os.File, r io.Reader) error {
	// A mapping starts on a page, as direct writes must.
	block, err := unix.Mmap(-1, 0, directBlock, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(block) }()
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
	for ended := false; !ended; {
		n := 0
		for n < len(block) && !ended {
			read, err := r.Read(block[n:])
			if n, ended = n+read, errors.Is(err, io.EOF); err != nil && !ended {
				return err
			}
		}
		written, err := f.Write(block[:n])
		if errors.Is(err, unix.EINVAL) { // the last block is no whole number of sectors
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, 0)
			_, err = f.Write(block[written:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
