//go:build unix

package gemm

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// threadTime stands still while other programs have the core.
func threadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}

// fastest keeps the shortest time of a piece of work: the one least disturbed by other programs.
type fastest struct{ seconds float64 }

func (f *fastest) time(work func()) {
	began := threadTime()
	work()
	if took := (threadTime() - began).Seconds(); f.seconds == 0 || took < f.seconds {
		f.seconds = took
	}
}

// reportSpeed times a product in turn with a loop of multiply-adds on registers.
// Skipped products count, so a sparse factor can pass 100%.
func reportSpeed(b *testing.B, multiplyAdds int, product func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	k, rounds := &levels[kernel.Active()], &tile{depth: 100_000}
	var peak, best fastest
	for b.Loop() {
		peak.time(func() { k.peak(rounds) })
		best.time(product)
	}
	peakSpeed := float64(2*12*k.lanes*rounds.depth) / peak.seconds / 1e9
	speed := float64(2*multiplyAdds) / best.seconds / 1e9
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(best.seconds*1e6, "best-µs")
	b.ReportMetric(speed, "GFLOP/s")
	b.ReportMetric(peakSpeed, "peak-GFLOP/s")
	b.ReportMetric(100*speed/peakSpeed, "%peak")
}

func filled(rows, cols, zerosPercent int) Matrix {
	rng, data := rand.New(rand.NewPCG(1, 1)), raw.Make[float32](rows*cols)
	for i := range data {
		if rng.IntN(100) >= zerosPercent {
			data[i] = rng.Float32() - 0.5
		}
	}
	return RowMajor(data, rows, cols)
}

// BenchmarkLayer times the three products of a dense layer on one thread, packing included.
func BenchmarkLayer(b *testing.B) {
	for _, level := range kernel.Available()[1:] {
		for _, size := range [][3]int{
			{256, 2048, 2048}, {256, 784, 2048}, {256, 2048, 10},
			{128, 784, 256}, {128, 256, 128}, {128, 128, 100}, {128, 100, 10}, {32, 784, 256}, {251, 1021, 1031},
			{256, 128, 512}, {256, 512, 128}, {256, 1024, 1024},
		} {
			for _, zeros := range []int{0, 50, 70, 90} {
				b.Run(fmt.Sprintf("%v/%dx%dx%d/zeros=%d", level, size[0], size[1], size[2], zeros), func(b *testing.B) {
					defer kernel.Use(level)()
					benchmarkLayer(b, size[0], size[1], size[2], zeros)
				})
			}
		}
	}
}

func benchmarkLayer(b *testing.B, rows, in, out, zeros int) {
	x, dy, w, bias := filled(rows, in, zeros), filled(rows, out, zeros), filled(out, in, 0), filled(1, out, 0)
	y, dx, dw := filled(rows, out, 0), filled(rows, in, 0), filled(out, in, 0).Data
	m, f := NewMultiplier(1), NewFolder(1)
	b.Run("forward", func(b *testing.B) {
		reportSpeed(b, rows*in*out, func() { m.Mul(y, x, w.T(), Options{Bias: bias.Data, ReLU: true}) })
	})
	b.Run("input", func(b *testing.B) {
		reportSpeed(b, rows*in*out, func() { m.Mul(dx, dy, w, Options{}) })
	})
	b.Run("stored", func(b *testing.B) {
		reportSpeed(b, rows*in*out, func() { m.Mul(RowMajor(dw, out, in), dy.T(), x, Options{Continue: true}) })
	})
	b.Run("weights", func(b *testing.B) { // four shards, in blocks like the ring's
		bounds, block := []int{0, rows / 4, rows / 2, rows * 3 / 4, rows}, 256<<10
		if len(dw) < 1<<18 {
			block = 16 << 10
		}
		reportSpeed(b, rows*in*out, func() {
			f.Reset(dy.T(), x, bounds)
			for at := 0; at < len(dw); at += block {
				f.Fold(dw[at:min(at+block, len(dw))], at, tensor.Run{To: 4}, true)
			}
		})
	})
}
