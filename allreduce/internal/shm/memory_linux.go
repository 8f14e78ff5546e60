package shm

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Supported reports whether this system can share memory.
const Supported = true

// createMemory reserves every page and fixes the size, so that touching the memory can raise no SIGBUS.
func createMemory() (fd int, memory []byte, err error) {
	if fd, err = unix.MemfdCreate("lockstep-ring", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return 0, nil, os.NewSyscallError("memfd_create", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); { // any signal interrupts it, Go's own included
		err = unix.Fallocate(fd, 0, 0, memorySize)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err == nil {
		memory, err = mapMemory(fd)
	}
	if err != nil {
		_ = unix.Close(fd)
		return 0, nil, fmt.Errorf("reserving %d KiB: %w", memorySize>>10, err)
	}
	return fd, memory, nil
}

func mapMemory(fd int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &stat) != nil || stat.Size != memorySize {
		return nil, errors.New("the memory is not sealed at the right size")
	}
	memory, err := unix.Mmap(fd, 0, memorySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}

func isOwnUser(socket *net.UnixConn) (own bool) {
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		own = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && own
}
