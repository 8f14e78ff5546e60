package sequential

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/safetensors"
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

		outputs := make([]float32, rows*caseOutputs)
		must(m.Evaluate(p.weights, p.set, shardsOf(rows)[0], outputs))
		wantClose(t, "the outputs", widen(outputs), widen(c.values("outputs")), tolerance)
		gradient, loss := p.mean(shardsOf(6, 0, 2, 3))
		wantClose(t, "the gradient", gradient, widen(wantGradient), tolerance)
		wantClose(t, "the loss", []float64{loss}, widen(c.values("loss")), tolerance)
	})
}
