package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// sumSizes are in bytes. Those from largeSums on are 256 KiB or more.
var sumSizes = []int{4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}

const largeSums = 3

// summer is one implementation of the all-reduce, with its microseconds for each of sumSizes.
type summer struct {
	name, command string
	times         []figures
}

// allreduce times one float32 sum between two processes. Each call is timed alone, back to back, at rank 0. Lockstep
// reads a term and writes the sum elsewhere, so Open MPI is timed both that way and in place, which spares it a buffer.
func (b *bench) allreduce() {
	sums, mpi := b.path("sums"), b.path("mpi_allreduce")
	b.peer(fmt.Sprintf("go build -o %q ./bench/sums && mpi_compile -o %q bench/peers/mpi_allreduce.c && echo 0", sums, mpi), new(int))
	const overTCP = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
	mpirun := func(name, options, mode string) *summer {
		return &summer{name: name, command: fmt.Sprintf("mpirun --allow-run-as-root --oversubscribe -n 2 %s %q %s", options, mpi, mode)}
	}
	tcp := &summer{name: "Lockstep, TCP", command: fmt.Sprintf("env LOCKSTEP_SHARED_MEMORY=off %q", sums)}
	shared := &summer{name: "Lockstep, shared memory", command: fmt.Sprintf("env LOCKSTEP_SHARED_MEMORY=on %q", sums)}
	gloo := &summer{name: "Gloo", command: `"$TORCH/torchrun" --standalone --local-addr 127.0.0.1 --nproc-per-node 2 bench/peers/gloo_allreduce.py`}
	mpiTCP, mpiTCPInPlace := mpirun("Open MPI, TCP", overTCP, "apart"), mpirun("Open MPI, TCP, in place", overTCP, "in-place")
	mpiShared, mpiSharedInPlace := mpirun("Open MPI, shared memory", "", "apart"), mpirun("Open MPI, shared memory, in place", "", "in-place")
	all := []*summer{gloo, tcp, mpiTCP, mpiTCPInPlace, shared, mpiShared, mpiSharedInPlace}
	for range b.rounds {
		for _, s := range all {
			s.measure(b)
		}
	}

	fmt.Printf("  %-46s", "median microseconds")
	for _, size := range sumSizes {
		fmt.Printf(" %8s", humanize.IBytes(uint64(size)))
	}
	fmt.Println()
	for _, s := range all {
		fmt.Println(row(s.name, s.medians()))
	}
	tcp.printSpeed(gloo, mpiTCP, mpiTCPInPlace)
	shared.printSpeed(gloo, mpiShared, mpiSharedInPlace)
}

func (s *summer) measure(b *bench) {
	command := "isolated " + s.command
	for _, size := range sumSizes {
		command += fmt.Sprintf(" %d:%d", size, min(max(256<<20/size, 12), 2000))
	}
	var medians []float64
	b.peer(command, &medians)
	if s.times == nil {
		s.times = make([]figures, len(sumSizes))
	}
	for i := range s.times {
		s.times[i].add(medians[i])
	}
}

func (s *summer) medians() (medians []float64) {
	for _, times := range s.times {
		medians = append(medians, times.median())
	}
	return medians
}

// printSpeed prints how many times as fast as each peer s is.
func (s *summer) printSpeed(peers ...*summer) {
	fmt.Printf("  speed of %s, over\n", s.name)
	for _, peer := range peers {
		ratios, product := peer.medians(), 1.0
		for i, own := range s.medians() {
			ratios[i] /= own
			product *= ratios[i]
		}
		fmt.Printf("%s   geometric mean %.3g x, least from 256 KiB %.3g x\n",
			row("  "+peer.name, ratios), math.Pow(product, 1/float64(len(ratios))), slices.Min(ratios[largeSums:]))
	}
}

func row(name string, values []float64) string {
	line := fmt.Sprintf("  %-46s", name)
	for _, value := range values {
		line += fmt.Sprintf(" %8.6g", round(value))
	}
	return line
}
