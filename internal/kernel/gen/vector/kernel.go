// Package vector is the vocabulary in which an element-wise kernel is described.
// A description says what happens to one element, and runs once, in the
// generator, to build the graph that each back end turns into loops.
package vector

// Kernel is one described kernel. Its parameters take the order in which the
// description declares them.
type Kernel struct {
	Name, Doc  string
	Public     bool // tensor/vec exports it
	Params     []*Param
	Stores     []Store
	Reductions []*Reduction
}

// Param is a parameter of a kernel's Go function.
type Param struct {
	Name string
	Kind Kind
}

// Kind says how a parameter is passed and read.
type Kind int

// The kinds of parameter, named after the methods that declare them.
const (
	KindSlice Kind = iota
	KindBytes
	KindScalar
	KindPerRow
	KindPerColumn
	KindWidth
)

// Store writes a value to each element of a slice.
type Store struct {
	To    *Param
	Value *Node
}

var described []*Kernel

// Public describes a kernel that tensor/vec exports. Its doc comment is the
// name followed by doc.
func Public(name, doc string, describe func(k *Kernel)) {
	k := &Kernel{Name: name, Doc: doc, Public: true}
	describe(k)
	described = append(described, k)
}

// Internal describes a kernel that only internal/kernel exports, for wrapping by hand.
func Internal(name, doc string, describe func(k *Kernel)) {
	Public(name, doc, describe)
	described[len(described)-1].Public = false
}

// Described returns every kernel described so far.
func Described() []*Kernel { return described }

// Slice declares a []float32 to read, store to, or both. Its value is always
// the element as it was before any store. All slices have the same length.
func (k *Kernel) Slice(name string) Value { return Value{k.declare(name, KindSlice)} }

// Bytes declares a []uint8 to read.
func (k *Kernel) Bytes(name string) Int { return Int{k.declare(name, KindBytes)} }

// Scalar declares a float32.
func (k *Kernel) Scalar(name string) Value { return Value{k.declare(name, KindScalar)} }

// Rows declares an int, the width of the rows that the slices are cut into.
func (k *Kernel) Rows(name string) { k.declare(name, KindWidth) }

// PerRow declares a []float32 with one number for each row.
func (k *Kernel) PerRow(name string) Value { return Value{k.declare(name, KindPerRow)} }

// PerColumn declares a []float32 as long as one row, which every row reads.
func (k *Kernel) PerColumn(name string) Value { return Value{k.declare(name, KindPerColumn)} }

// Store writes v to a Slice.
func (k *Kernel) Store(slice, v Value) {
	k.Stores = append(k.Stores, Store{slice.param(KindSlice), v.node})
}

// AddToColumn adds v to a PerColumn, one row after another, rounding after each.
func (k *Kernel) AddToColumn(perColumn, v Value) {
	k.Stores = append(k.Stores, Store{perColumn.param(KindPerColumn), Add(perColumn, v).node})
}

// StoreRow writes each row's reduction to a PerRow, rounded to float32.
func (k *Kernel) StoreRow(perRow Value, r Reduction) {
	r.To = perRow.param(KindPerRow)
	k.Reductions = append(k.Reductions, &r)
}

// Return makes a reduction over all elements the kernel's next result.
func (k *Kernel) Return(r Reduction) { k.Reductions = append(k.Reductions, &r) }

func (k *Kernel) declare(name string, kind Kind) *Node {
	p := &Param{name, kind}
	k.Params = append(k.Params, p)
	return &Node{Op: OpParam, Param: p}
}

func (v Value) param(kind Kind) *Param {
	if v.node.Param == nil || v.node.Param.Kind != kind {
		panic("vector: Store needs a Slice to write to, StoreRow a PerRow and AddToColumn a PerColumn")
	}
	return v.node.Param
}

// First returns the first parameter of a kind, or nil.
func (k *Kernel) First(kind Kind) *Param {
	for _, p := range k.Params {
		if p.Kind == kind {
			return p
		}
	}
	return nil
}

// Outputs returns the nodes that are stored or reduced, once for each use.
func (k *Kernel) Outputs() []*Node {
	var outputs []*Node
	for _, s := range k.Stores {
		outputs = append(outputs, s.Value)
	}
	for _, r := range k.Reductions {
		outputs = append(outputs, r.Args...)
	}
	return outputs
}

// Schedule returns the nodes that the outputs need: those that are the same all
// along a row, and the steps for each element, each after its arguments.
func (k *Kernel) Schedule() (uniforms, steps []*Node) {
	seen := map[*Node]bool{}
	var visit func(nodes []*Node)
	visit = func(nodes []*Node) {
		for _, n := range nodes {
			if seen[n] {
				continue
			}
			seen[n] = true
			visit(n.Args)
			if n.Uniform() {
				uniforms = append(uniforms, n)
			} else {
				steps = append(steps, n)
			}
		}
	}
	visit(k.Outputs())
	return uniforms, steps
}
