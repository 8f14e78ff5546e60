package tensor

import (
	"math"
	"slices"
	"testing"
)

func TestSplitSharesTheFlatVector(t *testing.T) {
	infos := []Info{{"w", Float32, []int{2, 3}}, {"scalar", Float32, nil}, {"b", Float32, []int{2}}}
	flat := make([]float32, TotalLen(infos))
	tensors := Split(flat, infos)
	Values[float32](tensors[1])[0] = 7
	Values[float32](tensors[2])[1] = 9
	if want := []float32{0, 0, 0, 0, 0, 0, 7, 0, 9}; !slices.Equal(flat, want) {
		t.Errorf("flat is %v, want %v", flat, want)
	}
}

func TestCloneSharesNothing(t *testing.T) {
	original := Of("x", []int64{1, 2}, 1, 2)
	clone := original.Clone()
	Values[int64](original)[0], original.Shape[0] = 5, 5
	if clone.Type != Int64 || !slices.Equal(Values[int64](clone), []int64{1, 2}) || !slices.Equal(clone.Shape, []int{1, 2}) {
		t.Errorf("the clone is %v", clone)
	}
}

func TestValuesRefusesAnotherType(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("int32 elements were read as float32")
		}
	}()
	Values[float32](Of("x", []int32{1}))
}

func stateOf(step int64, tensors ...Tensor) *State {
	state := &State{Step: step}
	for _, t := range tensors {
		state.Put(t)
	}
	return state
}

func TestPutSortsAndReplaces(t *testing.T) {
	state := stateOf(0, Of("b", []uint8{1}), Of("a", []uint8{2}), Of("b", []uint8{3, 4}))
	b, ok := state.Get("b")
	if list := state.Tensors(); len(list) != 2 || list[0].Name != "a" || !ok || b.Len() != 2 {
		t.Errorf("the tensors are %v", list)
	}
	if _, ok := state.Get("c"); ok {
		t.Error("found a tensor that was never put")
	}
}

func TestDigestSeesEveryPartOfTheState(t *testing.T) {
	a, b := Of("a", []float32{0, 0}), Of("b", []float32{1})
	if stateOf(1, a, b).Digest() != stateOf(1, b.Clone(), a.Clone()).Digest() {
		t.Error("the digest depends on the order of Put")
	}
	seen := map[string]string{}
	for change, state := range map[string]*State{
		"none":     stateOf(1, a, b),
		"step":     stateOf(2, a, b),
		"name":     stateOf(1, Of("aa", []float32{0, 0}), b),
		"type":     stateOf(1, Of("a", []int32{0, 0}), b),
		"shape":    stateOf(1, Of("a", []float32{0, 0}, 2, 1), b),
		"one bit":  stateOf(1, Of("a", []float32{0, float32(math.Copysign(0, -1))}), b),
		"boundary": stateOf(1, Of("a", []float32{0}), Of("b", []float32{0, 1})),
		"missing":  stateOf(1, a),
	} {
		digest := state.Digest()
		if other, ok := seen[digest]; ok || len(digest) != 32 {
			t.Errorf("%q and %q share the digest %s", change, other, digest)
		}
		seen[digest] = change
	}
}

func TestCopyFromKeepsViewsAndSharesNothing(t *testing.T) {
	view := []float32{1, 2}
	state := stateOf(1, Of("kept", view), Of("grown", []int32{1}), Of("dropped", []uint8{1}))
	other := stateOf(9, Of("kept", []float32{3, 4}), Of("grown", []int32{5, 6}), Of("added", []float64{7}))
	want := other.Digest()
	state.CopyFrom(other)
	for _, source := range other.Tensors() {
		clear(source.Bytes)
	}
	if state.Digest() != want {
		t.Errorf("the copy is %v", state.Tensors())
	}
	if !slices.Equal(view, []float32{3, 4}) {
		t.Errorf("the view holds %v", view)
	}
}
