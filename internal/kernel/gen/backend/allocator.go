package backend

import "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// allocator keeps one kernel's values in vector registers, on any architecture.
type allocator struct {
	vectors pool
	steps   []*vector.Node
	reads   map[*vector.Node]int
	held    map[*vector.Node]int // the register of each step, and of each uniform that keeps one
	reload  func(uniform *vector.Node, r int)
}

const (
	// An element of at most shortKernel steps is unrolled four times, and a longer one twice.
	shortKernel = 12
	// spareRegisters are for uniforms that keep no register, and for a reduction's terms.
	spareRegisters = 4
)

// plan schedules k and gives the free registers to its uniforms. It
// broadcasts them, but for those that it returns, which change with each row.
func (a *allocator) plan(k *vector.Kernel, broadcast func(uniform *vector.Node, r int)) (perRow []*vector.Node) {
	uniforms, steps := k.Schedule()
	reads, peak := countReads(k, steps)
	a.steps, a.reads, a.held, a.reload = steps, reads, map[*vector.Node]int{}, broadcast
	// The uniforms that do not fit are loaded again at each use.
	for _, n := range uniforms[:min(len(uniforms), max(0, a.vectors.free()-peak-spareRegisters))] {
		a.held[n] = a.vectors.take(forever)
		if n.Op == vector.OpParam && n.Param.Kind == vector.KindPerRow {
			perRow = append(perRow, n)
		} else {
			broadcast(n, a.held[n])
		}
	}
	return perRow
}

// unroll returns how many vectors one pass of the main loop takes.
func (a *allocator) unroll() int {
	if len(a.steps) <= shortKernel {
		return 4
	}
	return 2
}

// fetch returns the register that holds n, loading a uniform that keeps none.
// The caller owes the pool one read.
func (a *allocator) fetch(n *vector.Node) int {
	r, ok := a.held[n]
	if !ok {
		r = a.vectors.take(1)
		a.reload(n, r)
	}
	return r
}

// consume returns the registers of nodes for the next instruction, which may reuse them for its result.
func (a *allocator) consume(nodes ...*vector.Node) []int {
	var registers []int
	for _, n := range nodes {
		registers = append(registers, a.fetch(n))
	}
	for _, r := range registers {
		a.vectors.read(r)
	}
	return registers
}

// rename makes n a second name for the register of its argument.
func (a *allocator) rename(n *vector.Node) int {
	r := a.consume(n.Args...)[0]
	a.vectors[r] += a.reads[n]
	return r
}
