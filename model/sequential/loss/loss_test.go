package loss

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode(plain any) (Options, error) {
	o := Options{Loss: CrossEntropy}
	if err := option.Decode(plain, &o); err != nil {
		return o, err
	}
	return o, o.Check()
}

func parse(text string) (plain map[string]any) {
	if err := yaml.Unmarshal([]byte(text), &plain); err != nil {
		panic(err)
	}
	return plain
}

// golden is one case of testdata/golden.py.
type golden struct {
	Options                               map[string]any
	Outputs, Labels, V, Gradient, Product []float32
	Loss                                  float64

	loss Loss
	set  *data.Set
	rows []int
}

func eachGolden(t *testing.T, test func(t *testing.T, g golden)) {
	var cases []golden
	if err := json.Unmarshal(must(os.ReadFile("testdata/golden.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatal("no golden cases: ", err)
	}
	for _, g := range cases {
		g.rows = []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
		o, rows := must(decode(g.Options)), len(g.rows)
		schema := &data.Schema{Shape: []int{1}, Task: o.Task(), Targets: len(g.Labels) / rows}
		labels := tensor.Of("", g.Labels, rows, schema.Targets)
		if o.Task() == data.Classification {
			for class := range int(slices.Max(g.Labels)) + 1 {
				schema.Classes, schema.ClassCounts = append(schema.Classes, strconv.Itoa(class)), append(schema.ClassCounts, 0)
			}
			classes := make([]int32, rows)
			for i, label := range g.Labels {
				classes[i] = int32(label)
				schema.ClassCounts[classes[i]]++
			}
			labels = tensor.Of("", classes, rows, 1)
		}
		g.loss, g.set = must(o.NewLoss(schema)), must(data.NewSet(schema, tensor.Of("", make([]float32, rows), rows, 1), labels))
		t.Run(fmt.Sprint(g.Options), func(t *testing.T) { test(t, g) })
	}
}

// mean returns the mean loss at outputs, its gradient, and its Hessian times V.
func (g golden) mean(outputs []float32) (loss float64, gradient, product []float32) {
	losses, weight := make([]float64, len(g.rows)), 0.0
	gradient, product = make([]float32, len(outputs)), make([]float32, len(outputs))
	g.loss.Compare(g.set, g.rows, outputs, losses, gradient)
	g.loss.Curve(product, outputs, g.V)
	for r := range g.rows {
		loss, weight = loss+losses[r], weight+g.loss.Weight(r)
	}
	vec.Scale(gradient, float32(1/weight))
	vec.Scale(product, float32(1/weight))
	return loss / weight, gradient, product
}

func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance*max(1, math.Abs(float64(want[i])))) {
			t.Fatalf("%s: number %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

func TestAgreesWithPyTorch(t *testing.T) {
	eachGolden(t, func(t *testing.T, g golden) {
		loss, gradient, product := g.mean(g.Outputs)
		wantClose(t, "the loss", []float32{float32(loss)}, []float32{float32(g.Loss)}, 1e-6)
		wantClose(t, "the gradient", gradient, g.Gradient, 1e-6)
		wantClose(t, "the product", product, g.Product, 1e-6)
	})
}

func TestAgreesWithFiniteDifferences(t *testing.T) {
	eachGolden(t, func(t *testing.T, g golden) {
		const step = 1.0 / 128
		vec.Clamp(g.Outputs, -8, 8) // larger ones would round the step
		across := func(direction []float32) (lossSlope float32, gradientSlope []float32) {
			ahead, behind := slices.Clone(g.Outputs), slices.Clone(g.Outputs)
			vec.AddScaled(ahead, step, direction)
			vec.AddScaled(behind, -step, direction)
			lossAhead, gradientSlope, _ := g.mean(ahead)
			lossBehind, gradientBehind, _ := g.mean(behind)
			vec.Sub(gradientSlope, gradientBehind)
			vec.Scale(gradientSlope, 1/(2*step))
			return float32((lossAhead - lossBehind) / (2 * step)), gradientSlope
		}
		_, gradient, product := g.mean(g.Outputs)
		for i := range gradient {
			unit := make([]float32, len(gradient))
			unit[i] = 1
			want, _ := across(unit)
			wantClose(t, fmt.Sprint("the gradient at ", i), gradient[i:], []float32{want}, 1e-4)
		}
		_, want := across(g.V)
		wantClose(t, "the product", product, want, 2e-4)
	})
}

func TestSameBitsAtEveryLevel(t *testing.T) {
	eachGolden(t, func(t *testing.T, g golden) {
		want := fmt.Sprint(g.mean(g.Outputs))
		for _, level := range kernel.Available() {
			restore := kernel.Use(level)
			if got := fmt.Sprint(g.mean(g.Outputs)); got != want {
				t.Errorf("%v gives\n%s, want\n%s", level, got, want)
			}
			restore()
		}
	})
}

var pets = &data.Schema{Task: data.Classification, Classes: []string{"cat", "dog", "eel"}, ClassCounts: []int{6, 0, 2}}

func TestBalanceLeavesOutAClassWithNoRows(t *testing.T) {
	wantClose(t, "the weights", must(new(model.ClassWeight).Of(pets)), []float32{8. / 12, 1, 2}, 0)
}

func TestOptionsSurviveTheirCanonicalForm(t *testing.T) {
	for _, text := range []string{"class_weight: Balanced", "class_weight: {cat: 0.1}", "class_weight: {}", "{loss: BCE, label_smoothing: 0.1}", "{loss: huber, delta: 0.3}"} {
		want := must(decode(parse(text)))
		if got := must(decode(option.Encode(want))); !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %v", text, option.Encode(want))
		}
	}
}

func TestErrorsNameThePlaceTheCauseAndTheCure(t *testing.T) {
	for _, c := range []struct{ options, path, text string }{
		{"loss: binary_cross_entropy", "loss", "the labels have 3: use cross_entropy"},
		{"delta: 2", "delta", "`loss: huber`"},
		{"{loss: huber, delta: 0}", "delta", "range"},
		{"{loss: mse, label_smoothing: 0.1}", "label_smoothing", "means nothing to the loss mse"},
		{"label_smoothing: 1.5", "label_smoothing", "range"},
		{"{loss: huber, class_weight: balanced}", "class_weight", "means nothing"},
		{"class_weight: [1, 2, 3]", "class_weight", "by class name"},
		{"class_weight: auto", "class_weight", "`balanced`"},
		{"class_weight: {cta: 2}", "class_weight.cta", `did you mean "cat"`},
		{"class_weight: {cat: 0}", "class_weight.cat", "remove its rows"},
		{"class_weight: {cat: heavy}", "class_weight.cat", "number"},
	} {
		o, err := decode(parse(c.options))
		if err == nil {
			_, err = o.NewLoss(pets)
		}
		if located, ok := errors.AsType[*option.Error](err); !ok || located.Path.String() != c.path || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: got %v, want %s: ...%s...", c.options, err, c.path, c.text)
		}
	}
}
