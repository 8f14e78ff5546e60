package rbm

import (
	"fmt"
	"image"
	"image/color"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// awkwardRig has odd widths, and a last batch of two rows, which leaves two of its four shards empty.
func awkwardRig(persistent bool, batch, threads int) *rig {
	env := envFor(uniform((batch+2)*19, 0, 1), 19)
	env.Batch, env.Threads = batch, threads
	r := newRig(options{Hidden: 11, K: 2, Persistent: persistent}, env)
	r.weights = uniform(len(r.weights), -1, 1)
	return r
}

func TestSameBitsOnEverySplitLevelAndThreadCount(t *testing.T) {
	// In the larger batch only the last shard is long, so some workers slice their shards and some do not.
	for _, batch := range []int{70, 4*sliceRows + 1} {
		for _, persistent := range []bool{false, true} {
			history := func(threads, perWorker, block int) (text string) {
				r := awkwardRig(persistent, batch, threads)
				for step := range int64(3) {
					gradient, losses := r.step(step, perWorker, block)
					text += fmt.Sprint(gradient, losses)
				}
				return text
			}
			want := history(1, 4, 1<<20)
			for _, level := range kernel.Available() {
				restore := kernel.Use(level)
				for perWorker := 1; perWorker <= 3; perWorker++ {
					if history(perWorker, perWorker, 37*perWorker) != want {
						t.Errorf("batch %d, persistent %v: %v differs with %d threads and shards a worker", batch, persistent, level, perWorker)
					}
				}
				restore()
			}
		}
	}
}

func TestAShortBatchAdvancesOnlyItsOwnChains(t *testing.T) {
	r := awkwardRig(true, 70, 1)
	r.step(0, 1, 100)
	before, short := slices.Clone(r.current), 2*r.Hidden
	if on := vec.Sum(before[short:]); on == 0 || on != vec.SumSquares(before[short:]) {
		t.Fatalf("the chains are %v", before)
	}
	r.step(1, 1, 100)
	if slices.Equal(r.current[:short], before[:short]) || !slices.Equal(r.current[short:], before[short:]) {
		t.Errorf("the chains went from\n%v to\n%v", before, r.current)
	}
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	for _, size := range []int{70, 5 * sliceRows} {
		r := awkwardRig(true, size, 2)
		batch, losses, sum := r.batch(0, 0, 4), make([]model.Loss, 4), slices.Clone(r.weights)
		if n := testing.AllocsPerRun(5, func() {
			must(r.Gradient(r.weights, batch, losses)).Fold(sum, 0, tensor.Run{To: 4}, true)
			must(r.Measure(r.weights, r.set, batch.Shards[0], losses))
		}); n != 0 {
			t.Errorf("%v allocations in a step of %d rows", n, size)
		}
	}
}

func TestInputsBeyondZeroToOneAreRefused(t *testing.T) {
	color, age := data.Column{Name: "color", Kind: data.Category, Categories: []string{"red"}}, data.Column{Name: "age", Kind: data.Number}
	for want, env := range map[string]model.Env{
		"holds 16: rescale":              envFor([]float32{0, 1, 16, 0}, 2),
		"holds -0.5: rescale":            envFor([]float32{0, -0.5}, 2),
		`the column "age" holds numbers`: {Schema: &data.Schema{Shape: []int{2}, Columns: []data.Column{color, age}}},
		"<nil>":                          {Schema: &data.Schema{Shape: []int{1}, Columns: []data.Column{color}}},
	} {
		if _, err := (options{Hidden: 2, K: 1}).Build(env); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPaintShowsFiltersAndSamples(t *testing.T) {
	red, gray, blue := color.NRGBA{255, 128, 128, 255}, color.NRGBA{128, 128, 128, 255}, color.NRGBA{0, 0, 255, 255}
	r := newRig(options{Hidden: 2, K: 1}, envFor(make([]float32, 6), 3, 1, 2))
	clear(r.weights)
	p := r.split(r.weights)
	p.weight.Data[0] = 1 // the first filter likes red on the left; the second is blank
	copy(p.visibleBias, []float32{-30, -30, -30, -30, -30, 30})
	picture, sheet := must(r.Paint(r.weights, 1)), newSheet(r.env.Schema.Shape, 6)
	right := image.Pt(sheet.zoom, 0)
	for at, want := range map[image.Point]color.NRGBA{
		sheet.corner(0, 0): red, sheet.corner(0, 0).Add(right): gray, sheet.corner(1, 0): gray,
		sheet.corner(gridSide+1, 0): {A: 255}, sheet.corner(2*gridSide, gridSide-1).Add(right): blue,
	} {
		if got := picture.At(at.X, at.Y); got != want {
			t.Errorf("the pixel at %v is %v, want %v", at, got, want)
		}
	}

	flat := awkwardRig(false, 1, 1)
	paint := func(seed uint64) image.Image { return must(flat.Paint(flat.weights, seed)) }
	if first := paint(1); !reflect.DeepEqual(first, paint(1)) || reflect.DeepEqual(first, paint(2)) {
		t.Error("the samples do not follow the seed")
	}
}

// BenchmarkStep times one worker's Gradient and Fold of a batch of 128 images of 28 x 28.
func BenchmarkStep(b *testing.B) {
	for _, o := range []options{{Hidden: 256, K: 1}, {Hidden: 256, K: 1, Persistent: true}, {Hidden: 256, K: 10}} {
		b.Run(fmt.Sprintf("k=%d/persistent=%v", o.K, o.Persistent), func(b *testing.B) {
			r := newRig(o, envFor(uniform(128*784, 0, 1), 784))
			sum, losses, best := raw.Make[float32](len(r.weights)), make([]model.Loss, 4), time.Hour
			for batch := r.batch(0, 0, 4); b.Loop(); batch.Step++ {
				began := time.Now()
				must(r.Gradient(r.weights, batch, losses)).Fold(sum, 0, tensor.Run{To: 4}, true)
				best = min(best, time.Since(began))
			}
			b.ReportMetric(best.Seconds()*1e6, "best-µs")
		})
	}
}
