package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/raw"
)

// description is an entry of the generated list, which every test here walks.
type description struct {
	name   string
	fn     any
	params []param
}

type param int

const (
	sliceParam param = iota
	bytesParam
	scalarParam
	perRowParam
	perColumnParam
	widthParam
)

// trial is one call of a kernel, with arguments that follow from these fields alone.
type trial struct {
	rows, width int
	gap         int // guard elements between each slice and an unreadable page, which also shifts its alignment
	values      int // an index into valueMixes
	alias       int // the parameter that is the same slice as the first one, if not 0
}

var specials = []float32{
	0, float32(math.Copysign(0, -1)), 1, -1, 2, 0.5, 87, -87, 88.8, -103.9, 0x1p-149, -0x1p-127, 0x1p-126,
	math.MaxFloat32, -math.MaxFloat32, float32(math.Inf(1)), float32(math.Inf(-1)),
	float32(math.NaN()), math.Float32frombits(0xffa00001),
}

var valueMixes = []func(*rand.Rand) float32{
	func(r *rand.Rand) float32 { return float32(8*r.Float32()) - 4 },
	// So wide a range that even a float64 sum shows its order.
	func(r *rand.Rand) float32 { return float32(math.Ldexp(float64(r.Int32()-1<<30), r.IntN(60)-60)) },
	// All below zero, so that a lane past the end would win a maximum.
	func(r *rand.Rand) float32 { return -110 * r.Float32() },
	func(r *rand.Rand) float32 { return specials[r.IntN(2)] },
	func(r *rand.Rand) float32 { return specials[r.IntN(len(specials))] },
	func(r *rand.Rand) float32 { return math.Float32frombits(r.Uint32()) },
}

const leadingGuards = 16

// fenced returns, for each parameter, memory that ends at an unreadable page.
func fenced(tb testing.TB, params int) [][]byte {
	const size = 1 << 16
	memory := make([][]byte, params)
	for i := range memory {
		pages, err := unix.Mmap(-1, 0, size+os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = unix.Munmap(pages) })
		if err := unix.Mprotect(pages[size:], unix.PROT_NONE); err != nil {
			tb.Fatal(err)
		}
		memory[i] = pages[:size]
	}
	return memory
}

// arguments returns those of a trial, and each float slice with its guards.
func (d description) arguments(c trial, memory [][]byte) (args []reflect.Value, guarded [][]float32) {
	r := rand.New(rand.NewPCG(uint64(c.width), uint64(c.gap)))
	draw := valueMixes[c.values]
	for i, p := range d.params {
		n := c.rows * c.width
		switch p {
		case perRowParam:
			n = c.rows
		case perColumnParam:
			n = c.width
		}
		var arg any
		switch p {
		case widthParam:
			arg = c.width
		case scalarParam:
			arg = draw(r)
		case bytesParam:
			all := memory[i][len(memory[i])-n-c.gap:]
			for j := range all {
				all[j] = uint8(r.Uint32())
			}
			arg = all[:n]
		default:
			all := raw.As[float32](memory[i])
			all = all[len(all)-leadingGuards-n-c.gap:]
			for j := range all {
				all[j] = draw(r)
			}
			arg, guarded = all[leadingGuards:][:n], append(guarded, all)
		}
		args = append(args, reflect.ValueOf(arg))
	}
	if c.alias != 0 {
		args[c.alias] = args[slices.Index(d.params, sliceParam)]
	}
	return args, guarded
}

// run returns the bits of a trial's results and then of all its memory, with one pattern for every NaN.
func (d description) run(level Level, c trial, memory [][]byte) []uint64 {
	defer Use(level)()
	args, guarded := d.arguments(c, memory)
	var bits []uint64
	add := func(v float64) {
		if math.IsNaN(v) {
			v = math.NaN()
		}
		bits = append(bits, math.Float64bits(v))
	}
	for _, result := range reflect.ValueOf(d.fn).Call(args) {
		add(result.Float())
	}
	for _, all := range guarded {
		for _, v := range all {
			add(float64(v))
		}
	}
	return bits
}

func (d description) trials() []trial {
	rows, least := 1, 0
	if slices.Contains(d.params, widthParam) {
		rows, least = 3, 1
	}
	var trials []trial
	// Every tail after none and one of the longest unrolled pass; the gaps take each length through the alignments.
	for width := least; width <= 130; width++ {
		for values := range valueMixes {
			trials = append(trials, trial{rows, width, values * (width/16 + 1) % 16, values, 0})
		}
	}
	for gap := range 16 {
		trials = append(trials, trial{rows, 1000, gap, gap % len(valueMixes), 0})
	}
	for i, p := range d.params {
		if p == sliceParam {
			trials = append(trials, trial{rows, 77, 0, 0, i})
		}
	}
	return append(trials, trial{rows: 0, width: 1})
}

func TestEveryLevelMatchesThePortableTwin(t *testing.T) {
	if len(Available()) == 1 {
		t.Skip("this processor has only the portable level")
	}
	for _, d := range described {
		t.Run(d.name, func(t *testing.T) {
			memory := fenced(t, len(d.params))
			for _, c := range d.trials() {
				want := d.run(Portable, c, memory)
				for _, level := range Available()[1:] {
					for i, got := range d.run(level, c, memory) {
						if got != want[i] {
							t.Fatalf("%v, %+v: number %d is %v, want %v", level, c, i, math.Float64frombits(got), math.Float64frombits(want[i]))
						}
					}
				}
			}
		})
	}
}

func TestWrongLengthsNeverReachAssembly(t *testing.T) {
	for _, d := range described {
		memory := fenced(t, len(d.params))
		for i, p := range d.params {
			args, guarded := d.arguments(trial{rows: 2, width: 5}, memory)
			switch {
			case p == widthParam:
				args[i] = reflect.ValueOf(0)
			case p == scalarParam, len(guarded) == 1 && !slices.Contains(d.params, bytesParam):
				continue
			default:
				args[i] = args[i].Slice(1, args[i].Len())
			}
			func() {
				defer func() {
					if message := fmt.Sprint(recover()); !strings.HasPrefix(message, d.name+": ") {
						t.Errorf("%s with a bad parameter %d: got panic %s", d.name, i, message)
					}
				}()
				reflect.ValueOf(d.fn).Call(args)
			}()
		}
	}
}

// BenchmarkKernels runs from the first-level cache. Its bytes are those of one
// slice, and its time includes a call through reflect.
func BenchmarkKernels(b *testing.B) {
	for _, d := range described {
		for _, level := range Available() {
			b.Run(d.name+"/"+level.String(), func(b *testing.B) {
				defer Use(level)()
				c := trial{rows: 16, width: 256}
				args, _ := d.arguments(c, fenced(b, len(d.params)))
				for i, arg := range args { // ones never decay into denormals
					switch arg := arg.Interface().(type) {
					case float32:
						args[i] = reflect.ValueOf(float32(1))
					case []float32:
						Fill(arg, 1)
					}
				}
				fn := reflect.ValueOf(d.fn)
				b.SetBytes(int64(4 * c.rows * c.width))
				for b.Loop() {
					fn.Call(args)
				}
			})
		}
	}
}
