//go:build !linux

package shm

import (
	"errors"
	"net"
)

// Supported reports whether this system can share memory.
const Supported = false

func createMemory() (int, []byte, error) { return 0, nil, errors.ErrUnsupported }
func mapMemory(int) ([]byte, error)      { return nil, errors.ErrUnsupported }
func isOwnUser(*net.UnixConn) bool       { return false }
