package conv

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
)

// numbers makes the given share of them zero, of either sign.
func numbers(r *rand.Rand, n int, zeros float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		if values[i] = r.Float32() - 0.5; r.Float32() < zeros {
			values[i] *= 0
		}
	}
	return values
}

func rubbish(n int) []float32 { return slices.Repeat([]float32{7}, n) }

// wantBits counts every NaN as the same.
func wantBits(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i, x := range want {
		if math.Float32bits(got[i]) != math.Float32bits(x) && !(math.IsNaN(float64(x)) && math.IsNaN(float64(got[i]))) {
			t.Fatalf("%s: number %d is %v, want %v", what, i, got[i], x)
		}
	}
}

func withoutNegativeZeros(values []float32) []float32 {
	for i, x := range values {
		if x == 0 {
			values[i] = 0
		}
	}
	return values
}

// eachTerm visits where an output pixel, a tap and an input pixel meet, in the reading order of
// the output and then of the taps. The input pixel is -1 in the padding.
func (s Shape) eachTerm(visit func(out, tap, in int)) {
	for out := range s.Out().Pixels() {
		for tap := range s.Kernel * s.Kernel {
			y, x := out/s.Out().Width*s.Stride+tap/s.Kernel-s.Padding, out%s.Out().Width*s.Stride+tap%s.Kernel-s.Padding
			in := y*s.In.Width + x
			if y < 0 || y >= s.In.Height || x < 0 || x >= s.In.Width {
				in = -1
			}
			visit(out, tap, in)
		}
	}
}

// plainly spells out the chains that the package promises, with no zero skipped.
func (s Shape) plainly(weights, bias, in, outGrad []float32) (out, inGrad, weightGrad []float32) {
	out, inGrad, weightGrad = slices.Repeat(bias, s.Out().Pixels()), make([]float32, len(in)), make([]float32, len(weights))
	add := func(sum *float32, a, b float32) { *sum = kernel.FMA32(a, b, *sum) }
	for span := range ceilDiv(max(s.Channels, s.In.Channels), gemm.SpanDepth) {
		s.eachTerm(func(outPixel, tap, inPixel int) {
			for o := range s.Channels {
				for c := range s.In.Channels {
					w, y, x := o*s.Filter()+c*s.Kernel*s.Kernel+tap, outPixel*s.Channels+o, float32(0)
					if inPixel >= 0 {
						x = in[inPixel*s.In.Channels+c]
					}
					if c/gemm.SpanDepth == span {
						add(&out[y], x, weights[w])
						add(&weightGrad[w], x, outGrad[y])
					}
					if o/gemm.SpanDepth == span && inPixel >= 0 {
						add(&inGrad[inPixel*s.In.Channels+c], outGrad[y], weights[w])
					}
				}
			}
		})
	}
	return withoutNegativeZeros(out), withoutNegativeZeros(inGrad), withoutNegativeZeros(weightGrad)
}

// byEachPath calls check with the result of the sweep's own choice, and then of each path that it has.
func (s *sweep) byEachPath(src []float32, check func(path string, dst []float32)) {
	x, own, dst := new(gemm.Indexer), new(sheets), rubbish(s.dst.Len())
	s.run(x, own, dst, src)
	check("chosen", dst)
	force := func(path string, fill func(canvas []float32)) {
		*own = sheets{}
		fill(once(&own.canvas, s.canvas.Len()))
		x.Copy(gemm.Rows{Data: dst, At: s.dstPixels}, gemm.Rows{Data: own.canvas, At: s.canvasPixels}, s.dst.Channels)
		check(path, dst)
	}
	force("gathered", func(canvas []float32) { s.gather(x, canvas, s.pad(x, own, src)) })
	if s.canScatter() && s.finite {
		x.Pack(gemm.RowMajor(src, s.src.Pixels(), s.src.Channels))
		force("scattered", func(canvas []float32) { s.scatter(x, canvas) })
	}
}

// learn adds one image to gradient in two parts, by the path that it is told to take.
func (c *Conv) learn(gradient, in, outGrad []float32, sparse bool) []float32 {
	channels := c.shape.Channels
	for _, part := range [][2]int{{0, min(channels, gemm.Unit)}, {min(channels, gemm.Unit), channels}} {
		if part[0] < part[1] {
			c.BeginLearning(0, gradient, part[0], part[1], true)
			c.start(c.threads[0], sparse)
			c.Learn(0, in, outGrad)
			c.EndLearning(0)
		}
	}
	return gradient
}

func eachLevel(t *testing.T, name any, test func(t *testing.T)) {
	for _, level := range kernel.Available() {
		t.Run(fmt.Sprint(name, level), func(t *testing.T) {
			defer kernel.Use(level)()
			test(t)
		})
	}
}

func TestEveryPathGivesThePromisedChains(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	shapes := []Shape{
		{Image{32, 5, 6}, 64, 5, 1, 2}, {Image{67, 4, 3}, 81, 3, 1, 1}, {Image{70, 5, 5}, 130, 3, 2, 1},
		{Image{16, 12, 13}, 16, 3, 1, 0}, {Image{1, 1, 1}, 1, 1, 1, 0}, {Image{3, 2, 2}, 5, 7, 1, 3},
	}
	for range 80 {
		k := 1 + r.IntN(5)
		shapes = append(shapes, Shape{Image{1 + r.IntN(20), k + r.IntN(7), k + r.IntN(7)}, 1 + r.IntN(35), k, 1 + r.IntN(4), r.IntN(k)})
	}
	for _, s := range shapes {
		weights, bias := numbers(r, s.Channels*s.Filter(), 0.1), numbers(r, s.Channels, 0.3)
		in, outGrad := numbers(r, s.In.Len(), min(1, 1.2*r.Float32())), numbers(r, s.Out().Len(), min(1, 1.2*r.Float32()))
		out, inGrad, weightGrad := s.plainly(weights, bias, in, outGrad)
		eachLevel(t, s, func(t *testing.T) {
			c := New(s, 1)
			c.PrepareForward(weights, bias)
			c.PrepareBackward(weights)
			c.forward.byEachPath(in, func(path string, got []float32) { wantBits(t, path+" output", got, out) })
			c.backward.byEachPath(outGrad, func(path string, got []float32) { wantBits(t, path+" input gradient", got, inGrad) })
			dense, sparse := c.learn(make([]float32, len(weights)), in, outGrad, false), c.learn(make([]float32, len(weights)), in, outGrad, true)
			wantBits(t, "dense weight gradient", dense, weightGrad)
			wantBits(t, "sparse weight gradient", sparse, weightGrad)
			wantBits(t, "resumed weight gradient", c.learn(dense, in, outGrad, true), c.learn(sparse, in, outGrad, false))
		})
	}
}

func TestZerosNeverHideAnInfinity(t *testing.T) {
	s, r := Shape{Image{32, 6, 6}, 32, 3, 1, 1}, rand.New(rand.NewPCG(1, 1))
	weights, bias := numbers(r, s.Channels*s.Filter(), 0), numbers(r, s.Channels, 0)
	zeros, infinite := make([]float32, s.In.Len()), make([]float32, s.In.Len())
	weights[4], infinite[100] = float32(math.Inf(1)), float32(math.Inf(1)) // the middle of a filter, which meets no padding
	out, inGrad, _ := s.plainly(weights, bias, zeros, zeros)
	_, _, weightGrad := s.plainly(weights, bias, infinite, zeros)
	eachLevel(t, "", func(t *testing.T) {
		c := New(s, 1)
		c.PrepareForward(weights, bias)
		c.PrepareBackward(weights)
		c.forward.byEachPath(zeros, func(path string, got []float32) { wantBits(t, path+" output", got, out) })
		c.backward.byEachPath(zeros, func(path string, got []float32) { wantBits(t, path+" input gradient", got, inGrad) })
		wantBits(t, "weight gradient", c.learn(make([]float32, len(weights)), infinite, zeros, true), weightGrad)
	})
}

func TestMaxPoolingPicksTheFirstOfEqualsAndAnyNaN(t *testing.T) {
	nan := float32(math.NaN())
	in := []float32{
		1, 2, 0, nan, -3, -3, 9,
		2, 2, 5, 1, -3, -3, 9,
		9, 9, 9, 9, 9, 9, 9,
	}
	eachLevel(t, "", func(t *testing.T) {
		p, out, winners, inGrad := NewPool(Image{1, 3, 7}, 2, 1), rubbish(3), rubbish(3), rubbish(len(in))
		p.Max(0, out, winners, in)
		wantBits(t, "output", out, []float32{2, nan, -3})
		p.MaxBackward(0, inGrad, winners, []float32{1, 2, 3})
		wantBits(t, "gradient", inGrad, append([]float32{0, 1, 0, 2, 3}, make([]float32, 16)...))
	})
}
