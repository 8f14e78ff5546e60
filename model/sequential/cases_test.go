package sequential

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// layerCase is a small network and PyTorch's results for it. testdata/write_layers.py says how to add one.
type layerCase struct {
	Shape     []int
	Layers    string
	OwnInputs bool
	tensors   map[string]tensor.Tensor
}

const caseOutputs, caseRows = 3, 700

func (c layerCase) values(name string) []float32 { return tensor.Values[float32](c.tensors[name]) }

// problem gives the network more rows than PyTorch saw.
func (c layerCase) problem(loss string) problem {
	p := randomProblem(fmt.Sprintf("{layers: [%s], loss: %s}", c.Layers, loss), c.Shape, caseOutputs, caseRows)
	if c.OwnInputs {
		own, labels := c.values("inputs"), make([]float32, caseRows*p.schema.Targets)
		random.New(1, "labels").Uniform(labels, 0, caseOutputs-0.01)
		p.set = newSet(p.schema, slices.Repeat(own, caseRows)[:caseRows*p.schema.Width()], labels)
	}
	return p
}

// eachCase runs a test on each case of every registered layer.
func eachCase(t *testing.T, test func(t *testing.T, c layerCase)) {
	for _, name := range layer.Names() {
		base := "testdata/layers/" + name
		paths := append(must(filepath.Glob(base+".safetensors")), must(filepath.Glob(base+"-*.safetensors"))...)
		if len(paths) == 0 {
			t.Errorf("the layer %s has no case: write %s.py and run testdata/write_layers.py", name, base)
		}
		for _, path := range paths {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".safetensors"), func(t *testing.T) {
				c := readCase(t, path)
				if !strings.Contains(c.Layers, name) {
					t.Fatalf("%s does not use the layer", c.Layers)
				}
				test(t, c)
			})
		}
	}
}

func readCase(t *testing.T, path string) layerCase {
	tensors, metadata, err := safetensors.Parse(must(os.ReadFile(path)))
	c := layerCase{tensors: map[string]tensor.Tensor{}}
	if err == nil {
		err = json.Unmarshal([]byte(metadata["case"]), &c)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range tensors {
		c.tensors[each.Name] = each
	}
	return c
}

// eachLayer runs a test on a random problem for each case. A layer does not see
// the loss, so only the plainest networks are tried under a second one.
func eachLayer(t *testing.T, test func(t *testing.T, p problem)) {
	eachCase(t, func(t *testing.T, c layerCase) { test(t, c.problem("cross_entropy")) })
	for _, name := range []string{"dense", "flatten", "relu", "tanh"} {
		t.Run(name+"/mse", func(t *testing.T) { test(t, readCase(t, "testdata/layers/"+name+".safetensors").problem("mse")) })
	}
}

func TestEachLayerAgreesWithPyTorch(t *testing.T) {
	eachCase(t, func(t *testing.T, c layerCase) {
		const rows, tolerance = 11, 1e-5
		p := c.problem("cross_entropy")
		p.set, p.weights = newSet(p.schema, c.values("inputs"), c.values("labels")), nil
		m := p.build(1)
		var wantGradient []float32
		for _, got := range m.Parameters() {
			if want, ok := c.tensors["weights."+got.Name]; !ok || !slices.Equal(got.Shape, want.Shape) {
				t.Fatalf("%s has the shape %v, and in PyTorch %v", got.Name, got.Shape, want.Shape)
			}
			p.weights = append(p.weights, c.values("weights."+got.Name)...)
			wantGradient = append(wantGradient, c.values("gradient."+got.Name)...)
		}

		if p.buffers = p.tracked(conform.Shards(rows)); len(m.Parameters())*3+len(p.buffers)*2+4 != len(c.tensors) {
			t.Fatalf("%v and %v are not all that PyTorch has", m.Parameters(), model.Buffers(m))
		}
		for _, got := range p.buffers {
			wantTensor(t, got, c.tensors["buffers."+got.Name], tolerance)
		}

		outputs := make([]float32, rows*caseOutputs)
		must(p.build(1).Evaluate(p.weights, p.set, conform.Shards(rows)[0], outputs))
		wantClose(t, "the outputs", widen(outputs), widen(c.values("outputs")), tolerance)
		if m.(model.Random).IsRandom() {
			return // PyTorch draws other numbers
		}
		gradient, loss := p.mean(conform.Shards(6, 0, 2, 3))
		wantClose(t, "the gradient", gradient, widen(wantGradient), tolerance)
		wantClose(t, "the loss", []float64{loss}, widen(c.values("loss")), tolerance)
	})
}

func wantTensor(t *testing.T, got, want tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape, want.Shape) || want.Bytes == nil {
		t.Fatalf("%s has the shape %v, and in PyTorch %v", got.Name, got.Shape, want.Shape)
	}
	if got.Type == tensor.Int64 {
		got = tensor.Of(got.Name, []float32{float32(tensor.Values[int64](got)[0])})
	}
	wantClose(t, got.Name, widen(tensor.Values[float32](got)), widen(tensor.Values[float32](want)), tolerance)
}

// A tensor that PyTorch fills with one number must be the same. Of a random one, only the spread can be compared.
func TestEachLayerStartsAsInPyTorch(t *testing.T) {
	eachCase(t, func(t *testing.T, c layerCase) {
		p := c.problem("cross_entropy")
		m := p.build(1).(model.Tracker)
		for _, got := range append(tensor.Split(p.weights, m.Parameters()), conform.FirstBuffers(m)...) {
			want := c.values("initial." + got.Name)
			if slices.Min(want) == slices.Max(want) && (len(want) > 1 || got.Type == tensor.Int64) {
				wantTensor(t, got, c.tensors["initial."+got.Name], 0)
			} else if len(want) >= 50 {
				ratio := stat.StdDev(widen(tensor.Values[float32](got)), nil) / stat.StdDev(widen(want), nil)
				wantClose(t, "the spread of "+got.Name+" over PyTorch's", []float64{ratio}, []float64{1}, 3/math.Sqrt(float64(len(want))))
			}
		}
	})
}
