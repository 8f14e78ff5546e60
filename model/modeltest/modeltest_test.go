package modeltest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor/vec"
)

// noisy scales its input by a weight and, in training, by a random factor. It may make one of an author's mistakes.
type noisy struct {
	Flaw string `json:"flaw"`
}

// short is a layer of the full interface that loses a number.
type short struct{ layer.Layer }

func init() {
	layer.Register("noisy", noisy{})
	layer.Register("short", short{})
}

func (n noisy) Version() string { return "2" }
func (n noisy) IsRandom() bool  { return n.Flaw != "hides its randomness" }

func (n noisy) Declare(input []int) ([]int, []model.Parameter, error) {
	switch n.Flaw {
	case "declares no shape":
		input = nil
	case "panics when built":
		panic("oops")
	}
	return input, []model.Parameter{{Name: "weight", Shape: []int{1}, Init: model.Uniform(1, 2)}}, nil
}

func (noisy) factor(r *layer.Row) float32 {
	if !r.Training {
		return 1
	}
	return 0.5 + r.Random().Float32(0)
}

func (n noisy) Forward(r *layer.Row) {
	vec.ScaleTo(r.Out, r.In, n.factor(r)*r.Weights("weight")[0])
	if n.Flaw == "appends" {
		r.Out = append(r.Out, 1)
	}
}

func (n noisy) Backward(r *layer.Row) {
	if n.Flaw != "passes nothing back" {
		vec.ScaleTo(r.InGradient, r.OutGradient, n.factor(r)*r.Weights("weight")[0])
	}
	gradient := r.Gradient(map[bool]string{false: "weight", true: "wieght"}[n.Flaw == "misspells"])
	if n.Flaw == "overwrites the gradient" {
		gradient[0] = 0
	}
	gradient[0] += float32(n.factor(r) * float32(vec.Dot(r.OutGradient, r.In)))
}

func (short) Build(at layer.Place) (layer.Layer, error) {
	var relu layer.Spec
	if err := relu.DecodeOption("relu"); err != nil {
		return nil, err
	}
	inner, err := relu.Options.Build(at)
	return short{inner}, err
}

func (s short) Forward(pass layer.Pass, weights, in []float32) []float32 {
	return s.Layer.Forward(pass, weights, in)[1:]
}

func TestSoundLayersPass(t *testing.T) {
	RunLayer(t, "noisy", 5)
	RunLayer(t, "residual: [{conv: {channels: 2, kernel: 1}}, noisy, batch_norm]", 2, 3, 3)
}

func TestALayersMistakesAreNamed(t *testing.T) {
	for entry, want := range map[string]string{
		"noisy: {flaw: passes nothing back}":     "0.weight[0:1]: the gradient gives the mean loss the slope 0,",
		"noisy: {flaw: overwrites the gradient}": "1.weight[0:1]: the gradient gives",
		"noisy: {flaw: hides its randomness}":    "by a layer with the method IsRandom",
		"noisy: {flaw: misspells}":               `the layer "noisy" panicked: no parameter "wieght" was declared`,
		"noisy: {flaw: appends}":                 `the layer "noisy" replaced a slice of its Row with one of 6 numbers`,
		"noisy: {flaw: declares no shape}":       "noisy declares an output of the shape []",
		"noisy: {flaw: panics when built}":       `layers[1]: the layer "noisy" panicked: oops`,
		"{noisy: {}, version: 1}":                `the job needs version 1 of the layer "noisy", but this program has version 2`,
		"short":                                  `the layer "short" returned 49 numbers from Forward, but 10 rows of 5 make 50`,
	} {
		s, err := layerSubject(entry, []int{5})
		for _, check := range conform.Checks {
			if err == nil {
				err = check.On(s)
			}
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestALayersVersionIsInTheCanonicalOptionsAndSoInTheRunID(t *testing.T) {
	once, err := model.Canonical(map[string]any{"layers": []any{"noisy", "relu"}})
	if err != nil {
		t.Fatal(err)
	}
	twice, err := model.Canonical(once)
	if got := fmt.Sprint(twice["layers"]); err != nil || got != "[map[noisy:map[flaw:] version:2] relu]" {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestTheExampleJobsPass(t *testing.T) {
	digits := "../../examples/digits.yaml"
	Run(t, digits, "model.layers=[{dense: 80}, relu, {dropout: 0.2}, {dense: 10}]")
	for _, persistent := range []string{"true", "false"} {
		Run(t, digits, "data.train.shape=[8, 8]", "model={name: rbm, hidden: 9, persistent: "+persistent+"}")
	}
}
