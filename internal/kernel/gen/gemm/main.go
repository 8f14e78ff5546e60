// Command gemm writes the amd64 assembly of package gemm. Each kernel is described
// once, for any vector width; its meaning is that of its twin in portable.go.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

const floatSize = 4

var asm = build.NewContext()

// isa is an instruction set. Its figures must match kernels_amd64.go.
type isa struct {
	name           string
	lanes          int
	registers      int
	denseVectors   int // the widest dense tile
	stripVectors   int // the widest sparse tile
	scatterVectors int // the widest row of indexedSparse
	vector         func() reg.VecVirtual
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gemm FILE.s")
	}
	for _, set := range []isa{
		{name: "AVX2", lanes: 8, registers: 16, denseVectors: 3, stripVectors: 12, scatterVectors: 14, vector: asm.YMM},
		{name: "AVX512", lanes: 16, registers: 32, denseVectors: 4, stripVectors: 8, scatterVectors: 24, vector: asm.ZMM},
	} {
		set.dense("dense", tile.byRows)
		set.dense("transposed", tile.byColumns)
		set.sparse()
		set.indexedDense()
		set.indexedSparse()
		set.indexedCopy()
		set.copy()
		set.transpose()
		set.mark()
		set.peak()
	}
	prefetch()
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	file, err := asm.Result()
	if err != nil {
		return err
	}
	file.Includes = append(file.Includes, "go_asm.h") // the offsets of struct fields
	if err := pass.Compile.Execute(file); err != nil {
		return err
	}
	text, err := printer.NewGoAsm(printer.Config{Name: "internal/kernel/gen/gemm"}).Print(file)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644) //nolint:gosec // source code is for all to read
}

// args is a kernel's one argument, a pointer to a Go struct.
type args struct {
	goType  string
	pointer reg.Register
}

// begin starts a kernel that takes a pointer to the named struct.
func begin(name, goType string) args {
	asm.Function(name)
	asm.Attributes(attr.NOSPLIT)
	asm.SignatureExpr("func(args *struct{})")
	return args{goType, asm.Load(asm.Param("args"), asm.GP64())}
}

func end() {
	asm.VZEROUPPER()
	asm.RET()
}

// field returns the first word of a field: an int, or where a slice or a view starts.
func (a args) field(name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: a.goType + "_" + name}, Base: a.pointer}
}

func (a args) load(name string) reg.Register { return clone(a.field(name)) }

// stride returns the bytes between the rows of a view.
func (a args) stride(view string) reg.Register {
	stride := a.load(view + "+view_stride")
	asm.SHLQ(operand.U8(2), stride)
	return stride
}

func clone(value operand.Op) reg.Register {
	r := asm.GP64()
	asm.MOVQ(value, r)
	return r
}

var labels int

func newLabel() operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprint("l", labels))
}

func place(label operand.LabelRef) { asm.Label(string(label)) }

// repeat runs body once for each whole step in count, and leaves the rest in count.
func repeat(count operand.Op, step int, body func()) {
	top, done := newLabel(), newLabel()
	asm.SUBQ(operand.U8(step), count)
	asm.JL(done)
	place(top)
	body()
	asm.SUBQ(operand.U8(step), count)
	asm.JGE(top)
	place(done)
	asm.ADDQ(operand.U8(step), count)
}

// unless skips body if the jump is taken.
func unless(jump func(operand.Op), body func()) {
	skip := newLabel()
	jump(skip)
	body()
	place(skip)
}

// at returns vector i of the row that a register points to.
func (s isa) at(row reg.Register, i int) operand.Mem {
	return operand.Mem{Base: row, Disp: i * s.lanes * floatSize}
}

func (s isa) vectors(n int) []reg.VecVirtual {
	list := make([]reg.VecVirtual, n)
	for i := range list {
		list[i] = s.vector()
	}
	return list
}

func (s isa) grid(rows, vectors int) [][]reg.VecVirtual {
	grid := make([][]reg.VecVirtual, rows)
	for r := range grid {
		grid[r] = s.vectors(vectors)
	}
	return grid
}

func (s isa) zero() reg.VecVirtual {
	zero := s.vector()
	asm.VXORPS(zero, zero, zero)
	return zero
}
