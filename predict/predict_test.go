package predict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

const (
	kinds  = "{table: SET.csv, label: kind, ignore: [side, price]}"
	sides  = "{table: SET.csv, label: side, ignore: [kind, price]}"
	prices = "{table: SET.csv, label: price, ignore: [kind, side]}"
	text   = "{text: SET.txt, context: 8}"
	pixels = "{inputs: SET.idx, labels: SET-labels.idx}"

	network = "model: {layers: [{dense: 8}, batch_norm, relu, {dropout: 0.1}, {dense: %d}], loss: %s}\noptimizer: {name: adam, lr: 0.2}\nepochs: 6\nearly_stop: {patience: 9}"
	boost   = "model: {name: boost, loss: %s}\nsteps: 20\nearly_stop: {patience: 2}"
	cnn     = "model: {layers: [{conv: {channels: 4, kernel: 3}}, batch_norm, relu, flatten, {dense: 3}]}\nepochs: 3"
	gpt     = "model: {name: gpt, blocks: 1, heads: 2, width: 16}\noptimizer: {name: adam, lr: 0.02}\nsteps: 80"
	rbm     = "model: {name: rbm, hidden: 5, persistent: true}\nepochs: 3"
)

func TestHeldOutRowsGiveTheMetricsOfTraining(t *testing.T) {
	f := newFolder(t)
	for name, c := range map[string]struct{ source, job, input, labels, label string }{
		"three classes":     {source: kinds, job: fmt.Sprintf(network, 3, "cross_entropy"), input: "eval.csv", label: "kind"},
		"one logit":         {source: sides, job: fmt.Sprintf(network, 1, "binary_cross_entropy"), input: "eval.csv", label: "side"},
		"regression":        {source: prices, job: fmt.Sprintf(network, 1, "mse"), input: "eval.csv", label: "price"},
		"boost, classes":    {source: kinds, job: fmt.Sprintf(boost, "cross_entropy"), input: "eval.csv", label: "kind"},
		"boost, two":        {source: sides, job: fmt.Sprintf(boost, "cross_entropy"), input: "eval.csv", label: "side"},
		"boost, regression": {source: prices, job: fmt.Sprintf(boost, "mse"), input: "eval.csv", label: "price"},
		"array":             {source: pixels, job: cnn, input: "eval.idx", labels: f.path("eval-labels.idx")},
		"images":            {source: "{images: SET, size: 6}", job: cnn, input: "eval"},
		"gpt":               {source: text, job: gpt, input: "eval.txt"},
		"rbm":               {source: "{inputs: SET.idx}", job: rbm, input: "eval.idx"},
	} {
		t.Run(name, func(t *testing.T) {
			f := folder{t, f.dir}
			m, want := f.train(c.source, c.job)
			input := data.Input{Path: f.path(c.input), Labels: c.labels}
			m.Threads = 1
			e, rows := must(m.Evaluate(t.Context(), input)), f.csv(m, data.Input{Path: input.Path})
			if len(e.Metrics) != len(want) || len(want) < 2 || len(rows) != 1+e.Rows {
				t.Fatalf("got %v and %d lines for %d rows; training gave %v", e.Metrics, len(rows), e.Rows, want)
			}
			wantClose(t, "evaluate", e.Metrics, want, 1e-12)
			m.Threads = 3
			if !reflect.DeepEqual(must(m.Evaluate(t.Context(), input)), e) || !reflect.DeepEqual(f.csv(m, data.Input{Path: input.Path}), rows) {
				t.Error("three threads gave other results")
			}
			if c.label != "" {
				got, confusion := scoreCSV(f.csv(m, data.Input{Path: input.Path, Keep: []string{c.label}}))
				wantClose(t, "predict", got, want, 1e-5)
				if !reflect.DeepEqual(confusion, e.Confusion) {
					t.Errorf("the predictions have the confusion matrix %v, and evaluate gave %v", confusion, e.Confusion)
				}
			}
		})
	}
}

func wantClose(t *testing.T, what string, got, want map[string]float64, tolerance float64) {
	t.Helper()
	for name, value := range got {
		if !(math.Abs(value-want[name]) <= tolerance*want[name]) {
			t.Errorf("%s gives the %s %v, and training %v", what, name, value, want[name])
		}
	}
}

// scoreCSV works out metrics from the printed lines alone. Their first column is the label.
func scoreCSV(lines [][]string) (metrics map[string]float64, confusion [][]int) {
	header, rows := lines[0], lines[1:]
	number := func(cell string) float64 { return must(strconv.ParseFloat(cell, 64)) }
	class := func(cell string) int { return slices.Index(header[2:], "p_"+strings.TrimPrefix(cell, "'")) }
	share := 1 / float64(len(rows))
	if len(header) == 2 {
		var squares float64
		for _, row := range rows {
			squares += math.Pow(number(row[0])-number(row[1]), 2)
		}
		return map[string]float64{"rmse": math.Sqrt(squares * share)}, nil
	}
	metrics = map[string]float64{}
	for range header[2:] {
		confusion = append(confusion, make([]int, len(header)-2))
	}
	for _, row := range rows {
		confusion[class(row[0])][class(row[1])]++
		metrics["loss"] -= math.Log(number(row[2+class(row[0])])) * share
		if row[0] == row[1] {
			metrics["accuracy"] += share
		}
	}
	return metrics, confusion
}

func TestColumnsAreMatchedByName(t *testing.T) {
	f := newFolder(t)
	m, _ := f.train(kinds, fmt.Sprintf(network, 3, "cross_entropy"))
	want := f.csv(m, data.Input{Path: f.write("clean.csv", []byte("a,b,color\n1,2.5,red\n70,80.5,\n"))})
	got := f.csv(m, data.Input{Path: f.write("other.csv", []byte("Color;extra;B;a\r\nred;x;2,5;1\r\nmauve;y;80,5;70\r\n"))})
	if !reflect.DeepEqual(got, want) || !slices.Equal(want[0], []string{"prediction", "p_k0", "p_k1", "p_k2"}) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCellsUnlikeTrainingAreCounted(t *testing.T) {
	m := must(Load("testdata/fruit.safetensors"))
	rows := "grams,color\n" + strings.Repeat("1,red\n", 300) + "1,mauve\n" + strings.Repeat("1,red\n", 300) + "NA,\n"
	got := must(m.WriteCSV(t.Context(), io.Discard, data.Input{Path: folder{t, t.TempDir()}.write("new.csv", []byte(rows))}))
	if want := []Gap{{"color", 2, 301}, {"grams", 1, 602}}; len(got) != 2 || !slices.Contains(got, want[0]) || !slices.Contains(got, want[1]) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoCellBecomesAFormula(t *testing.T) {
	for _, cell := range []string{"=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r\n=1", "\ufeff=1", "＝1", "-e", "-1e5x", "-1\n=2"} {
		if got := inert(cell); got != "'"+cell {
			t.Errorf("%q became %q", cell, got)
		}
	}
	for _, cell := range []string{"", "a=b", "-1", "-0.5", "+3", "-.5", "-1,5", "-1,234.5", "-1E-07", "-5%"} {
		if got := inert(cell); got != cell {
			t.Errorf("%q became %q", cell, got)
		}
	}
	f := newFolder(t)
	m, _ := f.train(sides, fmt.Sprintf(network, 2, "cross_entropy"))
	path := f.write("new.csv", []byte("a,b,color,@note,n\n0,1,red,\"=HYPERLINK(\"\"x\"\",1)\",-7\n"))
	got := f.csv(m, data.Input{Path: path, Keep: []string{"n", "@note"}})
	if !slices.Equal(got[0], []string{"n", "'@note", "prediction", "p_=left", "p_right"}) || !slices.Equal(got[1][:3], []string{"-7", `'=HYPERLINK("x",1)`, "'=left"}) {
		t.Errorf("got %q", got)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	f := newFolder(t)
	m, _ := f.train(kinds, fmt.Sprintf(network, 3, "cross_entropy"))
	for content, phrases := range map[string][]string{
		"a,color\n1,red\n":                            {`"b"`},
		"a,b,color\n1,2,red\n3,many,red\n":            {":3", `"b"`, "many"},
		"a,b,color\n1,2,red\n3,4,red,5,6\n":           {":3"},
		string(must(os.ReadFile(f.path("eval.idx")))): nil,
	} {
		var out bytes.Buffer
		path := f.write("bad.csv", []byte(content))
		err := errorOf(m.WriteCSV(t.Context(), &out, data.Input{Path: path}))
		if wantError(t, err, phrases...); !strings.HasPrefix(fmt.Sprint(err), path) {
			t.Errorf("%q does not start with the file", err)
		}
		if out.Len() > 0 {
			t.Errorf("printed %q before the error", &out)
		}
	}
	wantError(t, errorOf(m.WriteCSV(t.Context(), io.Discard, data.Input{Path: f.path("eval.csv"), Keep: []string{"prediction"}})), "rename it")
	_, err := m.Evaluate(t.Context(), data.Input{Path: f.write("blank.csv", []byte("a,b,color,kind\n1,2,red,\n"))})
	wantError(t, err, "blank.csv", "label")
	if e := must(m.Evaluate(t.Context(), data.Input{Path: f.write("some.csv", []byte("a,b,color,kind\n,,,\n1,2,red,k0\n"))})); e.Rows != 1 || e.UnlabeledRows != 1 || len(e.Gaps) > 0 {
		t.Errorf("got %+v", e)
	}

	m.trained.Weights[0] = math.MaxFloat32
	wantError(t, errorOf(m.WriteCSV(t.Context(), io.Discard, data.Input{Path: f.write("huge.csv", []byte("a,b,color\n,2,red\n1e30,2,red\n-1e30,2,red\n"))})), "huge.csv", "not finite")
}

func TestBadModelsAreNamed(t *testing.T) {
	f, good := folder{t, t.TempDir()}, must(os.ReadFile("testdata/fruit.safetensors"))
	flipped := slices.Clone(good)
	flipped[len(good)-1] ^= 1
	for phrase, content := range map[string][]byte{
		"checksum":        flipped,
		"copy it again":   good[:len(good)-4],
		"that a run left": []byte("a,b\n1,2\n"),
		"model.init":      safetensors.Append(nil, []tensor.Tensor{tensor.Of("0.weight", []float32{1})}, nil),
	} {
		_, err := Load(f.write("bad.safetensors", content))
		wantError(t, err, "bad.safetensors", phrase)
	}
}

func TestLeavingTheLoopEndsTheWork(t *testing.T) {
	f := newFolder(t)
	m, _ := f.train(kinds, fmt.Sprintf(network, 3, "cross_entropy"))
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	// The last line is an error, which only a reader that went on would meet.
	path := f.write("long.csv", append(table(rand.New(rand.NewPCG(3, 4)), 20_000), "1,x,red,,,\n"...))
	for p, err := range m.Predict(t.Context(), data.Input{Path: path}) {
		if err != nil || len(p.Probabilities) != 3 {
			t.Errorf("got %v, %v", p, err)
		}
		break
	}
}

func TestImportanceNamesTheColumnThatMatters(t *testing.T) {
	f := newFolder(t)
	m, _ := f.train(sides, fmt.Sprintf(boost, "cross_entropy"))
	features := must(m.Importance())
	if len(features) != 3 || features[0].Name != "a" || math.Abs(features[0].Importance+features[1].Importance+features[2].Importance-1) > 1e-9 {
		t.Errorf("got %v", features)
	}
	if _, err := must(Load("testdata/fruit.safetensors")).Importance(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a network ranks its inputs: %v", err)
	}
}

func BenchmarkWriteCSV(b *testing.B) {
	f := newFolder(b)
	m, _ := f.train(kinds, fmt.Sprintf(network, 3, "cross_entropy"))
	content := table(rand.New(rand.NewPCG(3, 4)), 500_000)
	input := data.Input{Path: f.write("long.csv", content), Keep: []string{"price"}}
	b.SetBytes(int64(len(content)))
	for b.Loop() {
		must(m.WriteCSV(b.Context(), io.Discard, input))
	}
}
