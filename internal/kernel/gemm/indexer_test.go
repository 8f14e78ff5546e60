package gemm

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
)

// Package conv tests the Indexer's arithmetic.

func onesIn(rows int) Rows {
	return Rows{slices.Repeat([]float32{1}, rows*Unit), Grid(0, Axis{Count: rows, Step: Unit})}
}

// The argument lies on the heap, where a pointer past the end of a table corrupts the garbage collector's marks.
func TestIndexedKernelsMoveNoPointerInTheirArgument(t *testing.T) {
	for _, level := range kernel.Available() {
		restore := kernel.Use(level)
		x, c, a := new(Indexer), onesIn(16), onesIn(16)
		unmoved := func(after string) {
			if &x.args.cRows[0] != &c.At.offsets[0] || &x.args.aRows[0] != &a.At.offsets[0] {
				t.Errorf("%v: %s moved a table", level, after)
			}
		}
		x.Mul(c, a, Grid(0), onesIn(1), Unit, nil)
		unmoved("Mul")
		x.Pack(RowMajor(a.Data, 16, 1))
		x.AddSparse(c, 0, 0, onesIn(1), Unit)
		unmoved("AddSparse")
		restore()
	}
}

func TestTheIndexerRefusesRowsThatEndOutsideTheirData(t *testing.T) {
	x, short := new(Indexer), onesIn(2)
	short.Data = short.Data[1:]
	x.Pack(RowMajor(make([]float32, 4), 2, 2))
	cols := Grid(0, Axis{Count: 2, Step: Unit - 1})
	for i, call := range []func(){
		func() { x.Mul(short, onesIn(2), cols, onesIn(2), 1, nil) },
		func() { x.Mul(onesIn(2), short, cols, onesIn(2), 1, nil) },
		func() { x.Mul(onesIn(2), onesIn(2), cols, short, 1, nil) },
		func() { x.AddSparse(short, 0, 0, onesIn(2), 1) },
		func() { x.AddSparse(onesIn(2), 0, 0, short, 1) },
		func() { x.AddSparse(onesIn(2), 1, 0, onesIn(2), 1) },
		func() { x.Copy(short, onesIn(2), Unit) },
		func() { x.Copy(onesIn(2), short, Unit) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("call %d did not panic", i)
				}
			}()
			call()
		}()
	}
}
