package data

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

func idxFile(code byte, values any, shape ...uint32) string {
	header := must(binary.Append([]byte{0, 0, code, byte(len(shape))}, binary.BigEndian, shape))
	return string(must(binary.Append(header, binary.BigEndian, values)))
}

func idxSource(tb testing.TB, inputs, labels string) Source {
	return Source{Inputs: writeFile(tb, "x", inputs), Labels: writeFile(tb, "y", labels)}
}

var (
	twoImages = idxFile(0x08, []uint8{0, 51, 255, 1, 2, 3}, 2, 1, 3)
	twoLabels = idxFile(0x08, []uint8{1, 0}, 2)
)

func TestIDXElementTypes(t *testing.T) {
	for _, c := range []struct {
		code   byte
		values any
		want   []float32
	}{
		{0x08, []uint8{51, 255}, []float32{0.2, 1}},
		{0x09, []int8{-3, 127}, []float32{-3, 127}},
		{0x0b, []int16{-300, 2}, []float32{-300, 2}},
		{0x0c, []int32{-70000, 2}, []float32{-70000, 2}},
		{0x0d, []float32{-0.5, 1e30}, []float32{-0.5, 1e30}},
		{0x0e, []float64{0.1, -2}, []float32{0.1, -2}},
	} {
		d := load(t, Spec{Train: idxSource(t, idxFile(c.code, c.values, 2), twoLabels)}, Classification)
		if got := inputsOf(d.Train); !slices.Equal(got, c.want) || !slices.Equal(d.Schema.Shape, []int{1}) {
			t.Errorf("type %#x gives %v of shape %v", c.code, got, d.Schema.Shape)
		}
	}
}

func TestIDXImages(t *testing.T) {
	d := load(t, Spec{Train: idxSource(t, gzipped(twoImages), twoLabels), Eval: new(idxSource(t, twoImages, twoLabels))}, Classification)
	inputs, classes := make([]float32, 6), make([]int32, 2)
	d.Eval.Inputs(inputs, []int{1, 0})
	d.Eval.Classes(classes, []int{1, 0})
	if !slices.Equal(d.Schema.Shape, []int{1, 1, 3}) || !slices.Equal(inputs[3:], []float32{0, 0.2, 1}) || !slices.Equal(classes, []int32{0, 1}) {
		t.Errorf("shape %v, inputs %v, classes %v", d.Schema.Shape, inputs, classes)
	}
	if len(d.Train.inputs.Bytes) != 6 {
		t.Errorf("6 pixels take %d bytes", len(d.Train.inputs.Bytes))
	}
}

func TestIDXWithSeveralTargets(t *testing.T) {
	d := load(t, Spec{Train: idxSource(t, twoImages, idxFile(0x0d, []float32{10, 30, 30, 10}, 2, 2))}, Regression)
	got := make([]float32, 4)
	d.Train.Targets(got, []int{1, 0})
	if !slices.Equal(got, []float32{1, -1, -1, 1}) || d.Schema.Unscale(1) != 30 {
		t.Errorf("targets %v under %+v", got, d.Schema)
	}
}

func TestIDXRefusals(t *testing.T) {
	zipped := gzipped(twoImages)
	for want, source := range map[string]Source{
		"look swapped":                 idxSource(t, twoLabels, twoImages),
		"a class is one number":        idxSource(t, twoImages, twoImages),
		"has 3 labels":                 idxSource(t, twoImages, idxFile(0x08, []uint8{0, 1, 0}, 3)),
		"ends within the 2 rows":       idxSource(t, twoImages[:len(twoImages)-1], twoLabels),
		"ends within its header":       idxSource(t, twoImages[:6], twoLabels),
		"ends within the 4294967295":   idxSource(t, idxFile(0x08, []uint8{}, math.MaxUint32, 999), idxFile(0x08, []uint8{}, math.MaxUint32)),
		"goes on after":                idxSource(t, twoImages+"x", twoLabels),
		"damaged gzip":                 idxSource(t, zipped[:len(zipped)-3], twoLabels),
		"not an IDX file":              idxSource(t, "a,b\n1,2\n", twoLabels),
		"holds no data":                idxSource(t, idxFile(0x08, []uint8{}, 2, 0), twoLabels),
		"the limit":                    idxSource(t, idxFile(0x08, []uint8{}, 2, math.MaxUint32, math.MaxUint32), twoLabels),
		"row 1 (counting from 0) is +": idxSource(t, idxFile(0x0e, []float64{1, math.Inf(1)}, 2), twoLabels),
		"not a class number":           idxSource(t, twoImages, idxFile(0x0d, []float32{0, 0.5}, 2)),
		"train.inputs: absent":         {Inputs: "absent", Labels: "absent"},
		"is a folder":                  {Inputs: t.TempDir(), Labels: "absent"},
	} {
		_, err := newCache(t).Prepare(t.Context(), Spec{Train: source}, Classification)
		wantError(t, err, want)
	}
	for want, eval := range map[string]Source{
		"have the shape [3]":    idxSource(t, idxFile(0x08, make([]uint8, 6), 2, 3), twoLabels),
		"same element type":     idxSource(t, idxFile(0x0d, make([]float32, 6), 2, 1, 3), twoLabels),
		`"7", which no trainin`: idxSource(t, twoImages, idxFile(0x08, []uint8{0, 7}, 2)),
	} {
		_, err := newCache(t).Prepare(t.Context(), Spec{Train: idxSource(t, twoImages, twoLabels), Eval: &eval}, Classification)
		wantError(t, err, "eval", want)
	}
}

func BenchmarkShuffledImages(b *testing.B) {
	const rows = 60000
	labels := slices.Repeat([]uint8{0, 1}, rows/2)
	d := load(b, Spec{Train: idxSource(b, idxFile(0x08, make([]uint8, rows*784), rows, 28, 28), idxFile(0x08, labels, rows))}, Classification)
	plan, batch, dst := NewPlan(rows, 256, 1, 1, true), make([]int, 256), make([]float32, 256*784)
	b.ReportAllocs()
	for step := int64(0); b.Loop(); step++ {
		d.Train.Inputs(dst, plan.Shard(batch, step, 0))
	}
}
