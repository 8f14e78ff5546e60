package data

import (
	"encoding/json"
	"image/color"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

type streamed struct {
	inputs, labeledInputs []float32
	labels                []float32
	kept                  []string
}

func labelsOf(s *Set, rows []int) []float32 {
	labels, classes := make([]float32, len(rows)*s.schema.Targets), make([]int32, len(rows)*s.schema.Targets)
	switch s.schema.Task {
	case Regression:
		s.Targets(labels, rows)
	case Classification, NextToken:
		s.Classes(classes, rows)
		convert(labels, classes)
	case Unsupervised:
	}
	return labels
}

// streamAll streams in batches of two, by the schema as a model file keeps it.
func streamAll(t *testing.T, schema *Schema, input Input) (all streamed, err error) {
	saved := new(Schema)
	check(t, json.Unmarshal(must(json.Marshal(schema)), saved))
	err = saved.Stream(t.Context(), input, 2, func(b *Batch) error {
		inputs := inputsOf(b.Set)
		all.inputs, all.labels = append(all.inputs, inputs...), append(all.labels, labelsOf(b.Set, b.Labeled)...)
		for _, row := range b.Labeled {
			all.labeledInputs = append(all.labeledInputs, inputs[row*b.Set.width:][:b.Set.width]...)
		}
		all.kept = append(all.kept, slices.Concat(b.Kept...)...)
		return nil
	})
	return all, err
}

func TestStreamEncodesAsTrainingDid(t *testing.T) {
	images := imageSpec(t, 3, map[string]string{"a/1.png": plain(color.Black), "b/1.png": plain(color.RGBA{9, 8, 7, 255}), "b/2.png": plain(color.White), "c.png": plain(color.Black)})
	for name, c := range map[string]struct {
		train Source
		task  Task
	}{
		"csv":        {Source{Table: "testdata/table.csv", Label: "y", Categorical: []string{"count"}}, Classification},
		"parquet":    {Source{Table: "testdata/table_as_spark.parquet", Label: "price"}, Regression},
		"no label":   {Source{Table: "testdata/table.csv"}, Unsupervised},
		"pixels":     {pixelTable(t).Train, Classification},
		"bytes":      {npySource("u1"), Classification},
		"fortran":    {npySource("f8_fortran"), Regression},
		"images":     {images.Train, Classification},
		"all images": {images.Train, Unsupervised},
		"text":       {Source{Text: writeFile(t, "t", "the quick brown fox"), Context: 5}, NextToken},
	} {
		d := load(t, Spec{Train: c.train}, c.task)
		got, err := streamAll(t, d.Schema, Input{Path: *c.train.files()[0].path, Labeled: true, Labels: c.train.Labels})
		check(t, err)
		wantEqual(t, name+": inputs", got.labeledInputs, inputsOf(d.Train))
		wantEqual(t, name+": rows", len(got.inputs)/d.Schema.Width(), d.Train.Rows()+d.Unlabeled)
		if !slices.Equal(got.labels, labelsOf(d.Train, upTo(d.Train.Rows()))) {
			t.Errorf("%s: other labels", name)
		}
	}
}

func streamTable(t *testing.T, train, content string, input Input) (streamed, error) {
	input.Path = writeFile(t, "new.csv", content)
	return streamAll(t, load(t, tableSpec(t, train), Classification).Schema, input)
}

const sizesAndColors = "size,color,y\n1,red,no\n3,blue,yes\n"

func TestStreamMatchesColumnsByNameAndDropsNoRow(t *testing.T) {
	got, err := streamTable(t, sizesAndColors, "Export\n\nid;COLOR;y;Size\n007;Red;what;2,5\n\n\"=a;b\";pink;;NA\n;;;\nTotal;blue;;4\n", Input{Keep: []string{"ID", "size"}})
	check(t, err)
	wantEqual(t, "inputs", got.inputs, []float32{0.5, 0, 1, 0, 0, 0, 0, 0, 0, 2, 1, 0})
	wantEqual(t, "kept", got.kept, []string{"007", "2,5", "=a;b", "NA", "", "", "Total", "4"})

	got, err = streamTable(t, "x,y\n1,a\n3,b\n", "Title\nx\n4\n\"\"\n\n0\n", Input{})
	check(t, err)
	wantEqual(t, "one column", got.inputs, []float32{2, 0, -2})
}

func TestStreamLearnsTheDecimalMarkLate(t *testing.T) {
	early := "x;z\n" + strings.Repeat("2;2\n", 100_001)
	got, err := streamTable(t, "x,y\n1,a\n3,b\n", early+"1.000;2\n2,5;2\n", Input{})
	check(t, err)
	wantEqual(t, "the last rows", got.inputs[100_000:], []float32{0, 998, 0.5})
}

func TestStreamRefusals(t *testing.T) {
	for content, want := range map[string]string{
		"size,y\n1,no\n":                     `new.csv:1: unknown column "color"`,
		"size,color,y\n1,red,no\nbig,red,no": `new.csv:3: column "size": "big"`,
		"size,color,y\n1,red\n":              "new.csv:2: the row ends",
		"size,color,y\n1,red,maybe\n":        `new.csv:2: column "y": "maybe" is a label that no`,
		"size;color;y\n1.000;red;no\n":       "--decimal comma",
		"size,color\n1,red\n":                `"y"`,
	} {
		_, err := streamTable(t, sizesAndColors, content, Input{Labeled: true})
		wantError(t, err, want)
	}
	_, err := streamTable(t, sizesAndColors, sizesAndColors, Input{Keep: []string{"colour"}})
	wantError(t, err, "--keep", `did you mean "color"`)

	schema := load(t, Spec{Train: npySource("u1")}, Classification).Schema
	for want, input := range map[string]Input{
		"same element type": {Path: "testdata/i8.npy"}, "have the shape [2]": {Path: "testdata/half_edges.npy"},
		"--labels": {Path: "testdata/u1.npy", Labeled: true}, "to keep": {Path: "testdata/u1.npy", Keep: []string{"id"}},
	} {
		_, err := streamAll(t, schema, input)
		wantError(t, err, want)
	}
}

func TestNamesThatDifferOnlyInCaseAreNotMixedUp(t *testing.T) {
	const twins = "x,X,y\n1,5,a\n2,7,b\n"
	_, err := streamTable(t, twins, "x,y\n1,a\n", Input{})
	wantError(t, err, "new.csv", "only in letter case")
	spec := tableSpec(t, twins)
	spec.Eval = &Source{Table: writeFile(t, "eval.csv", "X,y\n1,a\n")}
	wantRefusal(t, spec, Classification, "eval.csv", "only in letter case")

	spec = tableSpec(t, "y,Y\n1,10\n2,30\n")
	spec.Train.Label = "Y"
	got, err := streamAll(t, load(t, spec, Regression).Schema, Input{Path: writeFile(t, "new.csv", "y,Y\n1,30\n"), Labeled: true})
	check(t, err)
	wantEqual(t, "the scaled label", got.labels, []float32{1})
}

func TestStreamTakesOneImageAndKeepsItsPath(t *testing.T) {
	spec := imageSpec(t, 1, map[string]string{"a/1.png": plain(color.Black), "b/1.png": plain(color.White)})
	path := filepath.Join(spec.Train.Images, "b/1.png")
	got, err := streamAll(t, load(t, spec, Classification).Schema, Input{Path: path, Keep: []string{fileColumn}})
	check(t, err)
	wantEqual(t, "image", []any{got.inputs, got.kept}, []any{[]float32{1}, []string{path}})
}

func TestStreamKeepsNothingOfEarlierRows(t *testing.T) {
	schema := load(t, tableSpec(t, sizesAndColors), Classification).Schema
	input := Input{Path: writeFile(t, "new.csv", "size,color\n"+numbered(200_000, "1,unseen%d\n")), Keep: []string{"color"}}
	var heaps []uint64
	rows := 0
	check(t, schema.Stream(t.Context(), input, 1000, func(b *Batch) error {
		if rows += b.Set.Rows(); rows == 20_000 || rows == 200_000 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps = append(heaps, stats.HeapAlloc)
		}
		return nil
	}))
	if heaps[1] > heaps[0]+200_000 {
		t.Errorf("the heap grew from %d to %d bytes", heaps[0], heaps[1])
	}
}
