package allreduce

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// partnerVariable makes the test binary play rank 1 of a benchmark. Ranks
// in one process would share a scheduler, and wake each other too cheaply.
const partnerVariable = "ALLREDUCE_BENCH_PARTNER"

// BenchmarkSum times a float32 sum between two processes over loopback TCP.
func BenchmarkSum(b *testing.B) {
	for _, kib := range []int{4, 256, 1 << 10, 4 << 10, 23 << 10, 64 << 10} {
		b.Run(fmt.Sprint(kib, "KiB"), func(b *testing.B) {
			endpoint := tcpEndpoints(b, 1)[0]
			partner := exec.CommandContext(b.Context(), os.Args[0])
			partner.Env = append(os.Environ(), fmt.Sprint(partnerVariable, "=", endpoint.Addr(), " ", kib))
			address, err := startPartner(partner)
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = partner.Wait() })
			ring, sum, err := joinBenchmark(b.Context(), endpoint, 0, endpoint.Addr(), address, kib)
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = ring.Close() }()

			times := make([]time.Duration, 0, 1<<20)
			b.SetBytes(int64(kib) << 10)
			b.ReportAllocs()
			for b.Loop() {
				start := time.Now()
				if err := sum(); err != nil {
					b.Fatal(err)
				}
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1e6, "median-µs")
		})
	}
}

func startPartner(partner *exec.Cmd) (address string, err error) {
	stdout, err := partner.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := partner.Start(); err != nil {
		return "", err
	}
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &address)
	return address, err
}

// playPartner sums until rank 0 leaves.
func playPartner(arguments string) error {
	var first string
	var kib int
	if _, err := fmt.Sscan(arguments, &first, &kib); err != nil {
		return err
	}
	endpoint, err := Listen("127.0.0.1:0", testToken)
	if err != nil {
		return err
	}
	fmt.Println(endpoint.Addr())
	_, sum, err := joinBenchmark(context.Background(), endpoint, 1, first, endpoint.Addr(), kib)
	for err == nil {
		err = sum()
	}
	return err
}

func joinBenchmark(ctx context.Context, e *Endpoint, rank int, first, second string, kib int) (ring *Ring, sum func() error, err error) {
	vector := tensor.Vector{Float32: raw.Make[float32](kib << 8)}
	term := raw.Make[float32](kib << 8)
	for i := range term {
		term[i] = float32(i)
	}
	terms := tensor.Terms{Float32: vec.Stored{term}}
	ring, err = e.Join(ctx, Plan{Name: "benchmark", Members: []Member{{first, 1}, {second, 1}}, Rank: rank})
	return ring, func() error { return ring.Sum(ctx, 0, vector, terms) }, err
}
