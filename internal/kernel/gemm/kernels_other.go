//go:build !amd64 && !arm64

package gemm

import "github.com/lockstep/lockstep/internal/kernel"

var levels = [...]kernels{kernel.Portable: portable}
