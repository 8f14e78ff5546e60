package allreduce

import (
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

// partnerVariable makes the test binary play rank 1. Ranks in
// one process would share a scheduler, and wake each other too cheaply.
const partnerVariable = "ALLREDUCE_BENCH_PARTNER"

// BenchmarkSum times a float32 sum between two processes. LOCKSTEP_SHARED_MEMORY=off makes it use TCP.
func BenchmarkSum(b *testing.B) {
	for _, kib := range []int{4, 256, 1 << 10, 4 << 10, 23 << 10, 64 << 10} {
		b.Run(fmt.Sprint(kib, "KiB"), func(b *testing.B) {
			_, _, sum := joinPartner(b, kib)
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

// BenchmarkJoin times the forming and closing of a ring of two.
func BenchmarkJoin(b *testing.B) {
	for _, name := range []string{"shared", "tcp"} {
		b.Run(name, func(b *testing.B) {
			endpoints := transports[name](b, 2)
			for generation := 0; b.Loop(); generation++ {
				closeAll(joinAll(b, fmt.Sprint(generation), endpoints, 1, 1))
			}
		})
	}
}

// joinPartner forms a ring of two with a new process.
func joinPartner(t testing.TB, kib int) (*os.Process, *Ring, func() error) {
	endpoint := sharingEndpoints(t, 1)[0]
	partner := exec.CommandContext(t.Context(), os.Args[0])
	partner.Env = append(os.Environ(), fmt.Sprint(partnerVariable, "=", endpoint.Addr(), " ", kib))
	stdout := must(partner.StdoutPipe())
	if err := partner.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = partner.Wait() })
	var address string
	must(fmt.Fscanln(stdout, &address))
	ring, sum, err := joinBenchmark(t.Context(), endpoint, 0, endpoint.Addr(), address, kib)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ring.Close() })
	return partner.Process, ring, sum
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
