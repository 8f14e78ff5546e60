// Command neon writes the arm64 assembly of package gemm. Each kernel's meaning is that of its twin in portable.go.
// It shares no description with amd64, whose kernels broadcast and multiply straight from memory: NEON
// loads several factors at once, and multiplies by one lane.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/internal/kernel/gen/arm64"
)

// The widest tiles must match kernels_arm64.go.
const (
	denseVectors   = 4
	stripVectors   = 16
	scatterVectors = 24
)

const floatSize = 4

var asm = arm64.NewFile("internal/kernel/gen/gemm/neon", "go_asm.h") // which has the offsets of struct fields

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: neon FILE.s")
	}
	kernel("dense", "tile", func(in args) { dense(in, tile.byRows) })
	kernel("transposed", "tile", func(in args) { dense(in, tile.byColumns) })
	kernel("sparse", "tile", sparse)
	kernel("peak", "tile", peak)
	kernel("indexedDense", "indexed", indexedDense)
	kernel("indexedSparse", "indexed", indexedSparse)
	kernel("indexedCopy", "indexed", indexedCopy)
	kernel("copy", "block", copyBlock)
	kernel("transpose", "block", transpose)
	kernel("mark", "block", mark)
	kernel("prefetch", "block", prefetch)
	if err := os.WriteFile(os.Args[1], asm.Bytes(), 0o644); err != nil { //nolint:gosec // source code is for all to read
		log.Fatal(err)
	}
}

// args is a kernel's one argument, a pointer to a Go struct.
type args struct {
	goType  string
	pointer arm64.Register
}

// kernel writes one that takes a pointer to the named struct.
func kernel(name, goType string, body func(in args)) {
	asm.Function(name+"NEON", 8, func() { body(args{goType, asm.Load("args+0(FP)")}) })
}

// field returns the first word of a field: an int, or where a slice or a view starts.
func (a args) field(name string) string { return fmt.Sprintf("(%s_%s)(%s)", a.goType, name, a.pointer) }

func (a args) load(name string) arm64.Register { return asm.Load(a.field(name)) }

// stride returns the bytes between the rows of a view.
func (a args) stride(view string) arm64.Register {
	stride := a.load(view + "+view_stride")
	asm.Line("LSL $2, %s", stride)
	return stride
}

// eachWidth writes one branch for each width up to the widest.
func (a args) eachWidth(widest int, body func(vectors int)) {
	width := a.load("vectors")
	for vectors := widest; vectors > 0; vectors-- {
		asm.Line("CMP $%d, %s", vectors, width)
		asm.Unless("BNE", func() {
			body(vectors)
			asm.Line("RET")
		})
	}
}

// series returns so many vector registers, from first on.
func series(first, count int) []int {
	registers := make([]int, count)
	for i := range registers {
		registers[i] = first + i
	}
	return registers
}
