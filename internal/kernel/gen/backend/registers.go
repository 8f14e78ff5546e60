package backend

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// pool hands out numbered registers. It counts the reads that each value still
// awaits, so a register is free again after the last one. avo's allocator is
// no use for vectors: it would give AVX2 code registers that only AVX-512 has.
type pool []int

// take returns a register for a value that will be read so many times.
func (p pool) take(reads int) int {
	for r, left := range p {
		if left == 0 {
			p[r] = reads
			return r
		}
	}
	panic("backend: a kernel needs more registers than the processor has: split it in two")
}

// forever is more reads than any kernel makes.
const forever = 1 << 30

// takeForever returns so many registers that are never free again.
func (p pool) takeForever(count int) []int {
	registers := make([]int, count)
	for i := range registers {
		registers[i] = p.take(forever)
	}
	return registers
}

// read notes one read of r.
func (p pool) read(r int) { p[r]-- }

// scratch returns a register that stays the caller's until the next take.
func (p pool) scratch() int { return p.take(0) }

func (p pool) free() int {
	n := 0
	for _, left := range p {
		if left == 0 {
			n++
		}
	}
	return n
}

// countReads returns how often one element reads each node, and the most steps
// whose values are needed at once.
func countReads(k *vector.Kernel, steps []*vector.Node) (reads map[*vector.Node]int, peak int) {
	reads = map[*vector.Node]int{}
	live := 0
	read := func(nodes []*vector.Node) {
		for _, n := range nodes {
			if reads[n]++; reads[n] == 1 && !n.Uniform() {
				live++
			}
		}
		peak = max(peak, live)
	}
	read(k.Outputs())
	for _, step := range slices.Backward(steps) {
		live--
		read(step.Args)
	}
	return reads, peak
}
