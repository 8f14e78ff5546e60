package boost

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// leaf is the feature of a node that is not split.
const leaf = -1

// forest is the model's state. Tree t adds to output t % len(base).
type forest struct {
	base  []float32 // each output's margin before any tree
	roots []int32   // each tree's first node

	// One element for each node.
	feature     []int32
	left        []int32   // the left child, which the right one follows
	value       []float32 // a leaf's output, or the threshold below which a number goes left
	missingLeft []uint8
	gain        []float32
	listEnd     []int32 // where its part of listed ends; the node before says where it starts

	listed []int32 // the categories that go left, in rising order for each node

	compiled
}

func (f *forest) tensors() []tensor.Tensor {
	return []tensor.Tensor{
		tensor.Of("base", f.base), tensor.Of("roots", f.roots),
		tensor.Of("nodes.feature", f.feature), tensor.Of("nodes.left", f.left), tensor.Of("nodes.value", f.value),
		tensor.Of("nodes.missing_left", f.missingLeft), tensor.Of("nodes.gain", f.gain),
		tensor.Of("nodes.categories_end", f.listEnd), tensor.Of("categories", f.listed),
	}
}

// forestIn is the inverse of tensors. The result still needs compiling.
func forestIn(t []tensor.Tensor) forest {
	floats, ints := tensor.Values[float32], tensor.Values[int32]
	return forest{
		base: floats(t[0]), roots: ints(t[1]),
		feature: ints(t[2]), left: ints(t[3]), value: floats(t[4]),
		missingLeft: tensor.Values[uint8](t[5]), gain: floats(t[6]),
		listEnd: ints(t[7]), listed: ints(t[8]),
	}
}

// node is a node of a tree that is being grown.
type node struct {
	feature, left int32
	value, gain   float32
	missingLeft   bool
	listed        []int32
}

// plant appends a tree whose root is nodes[0]. It goes level by level, whatever the order of growth. queue is scratch.
func (f *forest) plant(nodes []node, queue []int32) []int32 {
	root := int32(len(f.feature))
	f.roots = append(f.roots, root)
	queue = append(queue[:0], 0)
	for i := 0; i < len(queue); i++ {
		n, left := &nodes[queue[i]], int32(0)
		if n.feature != leaf {
			left = root + int32(len(queue))
			queue = append(queue, n.left, n.left+1)
		}
		f.feature, f.left, f.value = append(f.feature, n.feature), append(f.left, left), append(f.value, n.value)
		f.missingLeft, f.gain = append(f.missingLeft, uint8(oneIf(n.missingLeft))), append(f.gain, n.gain)
		f.listed = append(f.listed, n.listed...)
		f.listEnd = append(f.listEnd, int32(len(f.listed)))
	}
	return queue
}

// compile checks the trees that are new since its last call, and makes them ready to predict.
func (f *forest) compile(schema *data.Schema) error {
	err := f.checkSizes()
	for tree := len(f.depths); err == nil && tree < len(f.roots); tree++ {
		if err = f.compileTree(tree, schema); err != nil {
			err = fmt.Errorf("in tree %d, %w", tree, err)
		}
	}
	if err != nil {
		return fmt.Errorf("the model's trees are damaged, or were grown on other columns: %w: use the file that training on this data left", err)
	}
	return nil
}

func (f *forest) checkSizes() error {
	nodes := len(f.feature)
	switch {
	case nodes > math.MaxInt32 || len(f.left) != nodes || len(f.value) != nodes || len(f.missingLeft) != nodes || len(f.gain) != nodes || len(f.listEnd) != nodes:
		return errors.New("the nodes' tensors differ in length")
	case len(f.roots)%len(f.base) != 0 || len(f.roots) == 0 && nodes > 0:
		return fmt.Errorf("%d trees are not whole rounds of %d", len(f.roots), len(f.base))
	case !vec.AllFinite(f.base):
		return errors.New("a base margin is not finite")
	}
	return nil
}

// compileTree accepts only the layout that plant writes, in which no path can loop or leave its tree.
func (f *forest) compileTree(tree int, schema *data.Schema) error {
	root, end := len(f.forks), len(f.feature)
	if tree+1 < len(f.roots) {
		end = min(end, int(f.roots[tree+1]))
	}
	if int(f.roots[tree]) != root {
		return errors.New("the root is out of place")
	}
	depth, levelEnd, unused := 0, root+1, root+1
	for at := root; at < unused; at++ {
		if at == levelEnd {
			depth, levelEnd = depth+1, unused
		}
		if unused > end || depth > maxDepth {
			return fmt.Errorf("a path leaves the tree, or is longer than %d", maxDepth)
		}
		if f.feature[at] != leaf {
			if int(f.left[at]) != unused {
				return fmt.Errorf("the children of node %d are out of place", at)
			}
			unused += 2
		}
		if err := f.compileNode(at, schema); err != nil {
			return fmt.Errorf("node %d %w", at, err)
		}
	}
	if unused != end {
		return errors.New("some nodes are on no path")
	}
	f.depths = append(f.depths, uint8(depth))
	return nil
}

func (f *forest) compileNode(at int, schema *data.Schema) error {
	feature, value, listStart := f.feature[at], float64(f.value[at]), int32(0)
	if at > 0 {
		listStart = f.listEnd[at-1]
	}
	switch {
	case feature < leaf || int(feature) >= schema.Features():
		return fmt.Errorf("splits on column %d of %d", feature, schema.Features())
	case math.IsNaN(value) || feature == leaf && math.IsInf(value, 0) || !(f.gain[at] >= 0 && f.gain[at] <= math.MaxFloat32):
		return errors.New("has a value or a gain out of range")
	case f.listEnd[at] < listStart || int(f.listEnd[at]) > len(f.listed):
		return errors.New("has its categories out of place")
	case feature == leaf:
		f.forks = append(f.forks, fork{left: int32(at), threshold: float32(math.NaN())})
		return nil
	}
	next := fork{feature: feature, left: f.left[at], threshold: f.value[at], missingRight: oneIf(f.missingLeft[at] == 0)}
	listed, categories := f.listed[listStart:f.listEnd[at]], categoriesOf(schema, int(feature))
	if len(listed) > 0 && (!slices.IsSorted(listed) || listed[0] < 0 || int(listed[len(listed)-1]) >= categories) {
		return errors.New("names categories that its column lacks")
	}
	if categories > 0 {
		f.sets = append(f.sets, newCategorySet(listed, categories))
		next.set = int32(len(f.sets))
	}
	f.forks = append(f.forks, next)
	return nil
}

// categoriesOf returns 0 for a feature that is a number.
func categoriesOf(schema *data.Schema, feature int) int {
	if len(schema.Columns) == 0 || schema.Columns[feature].Kind != data.Category {
		return 0
	}
	return len(schema.Columns[feature].Categories)
}
