package backend

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/gotypes"

	"github.com/lockstep/lockstep/internal/kernel/gen/arm64"
	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// This file lays out NEON's loops. neonops.go fills in the operations, and neonreduce.go the reductions.

var arm = architecture{name: "arm64", levels: []string{"NEON"}, assemble: assembleNEON}

func assembleNEON(kernels []*vector.Kernel) ([]byte, error) {
	file := arm64.NewFile(generatedBy)
	var constants []uint32
	for _, k := range kernels {
		frame, err := gotypes.ParseSignature("func" + signature(k)) // arguments lie as they do on amd64
		if err != nil {
			return nil, err
		}
		x := &neon{File: file, vectors: make(pool, arm64.Vectors), k: k, frame: frame, constants: &constants}
		file.Function(routine(k, "NEON"), frame.Bytes(), x.function)
	}
	fmt.Fprintln(&file.Buffer)
	for i, bits := range constants {
		for half := range 2 {
			fmt.Fprintf(&file.Buffer, "DATA constants<>+%d(SB)/8, $0x%08x%08[2]x\n", i*arm64.VectorSize+8*half, bits)
		}
	}
	fmt.Fprintf(&file.Buffer, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", len(constants)*arm64.VectorSize)
	return file.Bytes(), nil
}

// neon writes one kernel.
type neon struct {
	*arm64.File
	allocator
	k         *vector.Kernel
	frame     *gotypes.Signature
	constants *[]uint32 // of all kernels, each stored as a whole vector

	table        arm64.Register                   // where the constants begin
	pointers     map[*vector.Param]arm64.Register // at the present element or row
	accumulators map[*vector.Reduction][]int
}

func (x *neon) function() {
	x.table, x.pointers = x.Load("$constants<>(SB)"), map[*vector.Param]arm64.Register{}
	for _, p := range x.k.Params {
		if p.Kind != vector.KindScalar && p.Kind != vector.KindWidth {
			x.pointers[p] = x.Load(address(x.param(p).Base()))
		}
	}
	x.reserveAccumulators()
	perRow := x.plan(x.k, x.broadcast)

	length := x.Load(address(x.param(x.k.First(vector.KindSlice)).Len()))
	width := x.k.First(vector.KindWidth)
	if width == nil {
		x.sweep(length)
		return
	}
	x.IfNotZero(length, func() {
		x.While(fmt.Sprintf("CBNZ %s,", length), func() {
			for _, n := range perRow {
				x.broadcast(n, x.held[n])
			}
			left := x.Load(address(x.param(width)))
			x.Line("SUB %s, %s", left, length)
			x.sweep(left)
			x.nextRow()
		})
	})
}

func (x *neon) nextRow() {
	x.advance(4, vector.KindPerRow)
	for _, p := range x.k.Params {
		if p.Kind == vector.KindPerColumn {
			x.Line("MOVD %s, %s", address(x.param(p).Base()), x.pointers[p])
		}
	}
}

// sweep does so many elements: unrolled while they last, then a vector
// at a time, and then, since NEON has no masks, one at a time in every lane.
func (x *neon) sweep(left arm64.Register) {
	unrolled := x.unroll() * arm64.Lanes
	if len(x.k.Reductions) > 0 {
		unrolled = vector.Lanes
	}
	x.startReductions()
	for _, elements := range []int{unrolled, arm64.Lanes, 1} {
		x.Repeat(left, elements, func() {
			for turn := range max(1, elements/arm64.Lanes) {
				x.oneVector(place{turn: turn, tail: elements == 1})
			}
			x.rotateSums(elements)
			x.advance(4*elements, vector.KindSlice, vector.KindPerColumn)
			x.advance(elements, vector.KindBytes)
		})
	}
	x.finishReductions()
}

// advance moves on the pointers of some kinds of parameter.
func (x *neon) advance(bytes int, kinds ...vector.Kind) {
	for _, p := range x.k.Params {
		if slices.Contains(kinds, p.Kind) {
			x.Add(bytes, x.pointers[p])
		}
	}
}

func (x *neon) loadConstant(bits uint32, r int) {
	if !slices.Contains(*x.constants, bits) {
		*x.constants = append(*x.constants, bits)
	}
	x.LoadVectors(x.table, slices.Index(*x.constants, bits), r)
}

func (x *neon) param(p *vector.Param) gotypes.Component { return x.frame.Params().Lookup(p.Name) }

func address(c gotypes.Component) string { return slot(c).Asm() }
