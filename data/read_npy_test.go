package data

import (
	"strings"
	"testing"
)

func npySource(name string) Source {
	return Source{Inputs: "testdata/" + name + ".npy", Labels: "testdata/labels.npy"}
}

func TestNumPyTypesAndOrders(t *testing.T) {
	same := func(i float32) float32 { return i }
	for name, c := range map[string]struct {
		value      func(index float32) float32
		vocabulary int
	}{
		"u1": {func(i float32) float32 { return i / 255 }, 256}, "bool": {func(i float32) float32 { return float32(int(i) % 2) }, 2},
		"i8": {same, 24}, "u2_big": {same, 24}, "version2": {same, 24}, "f2": {same, 0}, "f4_big": {same, 0}, "f8_fortran": {same, 0},
	} {
		d := load(t, Spec{Train: npySource(name)}, Classification)
		var want []float32
		for i := range 24 {
			want = append(want, c.value(float32(i)))
		}
		wantEqual(t, name, []any{inputsOf(d.Train), classesOf(d.Train), d.Schema.Shape, d.Schema.Vocabulary}, []any{want, []int32{1, 0}, []int{3, 2, 2}, c.vocabulary})
	}
	wantEqual(t, "halves", inputsOf(load(t, Spec{Train: npySource("half_edges")}, Unsupervised).Train), []float32{-1.5, 65504, 0x1p-24, 0})
}

func TestIntegersAreIDs(t *testing.T) {
	for _, name := range []string{"u1", "i8"} {
		tokens := make([]int32, 12)
		load(t, Spec{Train: Source{Inputs: npySource(name).Inputs}}, Unsupervised).Train.Tokens(tokens, []int{1})
		wantEqual(t, name, tokens, []int32{12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23})
	}
	for _, value := range []int32{-1, 1<<24 + 1} {
		d := load(t, Spec{Train: idxSource(t, idxFile(0x0c, []int32{0, value}, 2), twoLabels)}, Classification)
		wantEqual(t, "vocabulary", d.Schema.Vocabulary, 0)
	}
}

func TestArrayRefusals(t *testing.T) {
	whole, fortran := fixture("i8.npy"), fixture("f8_fortran.npy")
	for content, want := range map[string]string{
		fixture("strings.npy"):                       "not plain numbers",
		fixture("records.npy"):                       "not plain numbers",
		whole[:len(whole)-1]:                         "ends within the 2 rows",
		fortran[:len(fortran)-1]:                     "ends within the 2 rows",
		fortran + "x":                                "goes on after",
		gzipped(fortran):                             "ascontiguousarray",
		strings.Replace(whole, "\n", " ", 1):         "damaged header",
		strings.Replace(whole, " 3,", "-3,", 1):      "holds no data",
		"\x93NUMPY\x02\x00\xff\xff\xff\xff":          "damaged header",
		"PK\x03\x04":                                 "numpy.save",
		idxFile(0x08, make([]uint8, 75), 1, 5, 5, 3): "channels first",
	} {
		wantRefusal(t, Spec{Train: Source{Inputs: writeFile(t, "x.npy", content)}}, Unsupervised, "train.inputs: ", "x.npy", want)
	}
}

func FuzzArray(f *testing.F) {
	for _, content := range []string{fixture("f2.npy"), fixture("f8_fortran.npy"), fixture("version2.npy"), twoImages} {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		readsOrRefuses(t, Source{Inputs: writeFile(t, "x", content)}, Unsupervised)
	})
}
