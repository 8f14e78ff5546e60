package vector

import "math"

// Value is a float32 for one element.
type Value struct{ node *Node }

// Int is an int32 for one element.
type Int struct{ node *Node }

// Mask is a condition on one element.
type Mask struct{ node *Node }

// Node is one operation in a kernel's graph.
type Node struct {
	Op    Op
	Args  []*Node
	Param *Param // of OpParam
	Bits  uint32 // of a constant; the distance of a shift
}

// Uniform reports whether n is a constant, a Scalar or a PerRow.
func (n *Node) Uniform() bool {
	if n.Op == OpParam {
		return n.Param.Kind == KindScalar || n.Param.Kind == KindPerRow
	}
	return n.Op == OpConst || n.Op == OpConstInt
}

// Op is an operation that every back end implements.
type Op int

// The operations, named after the functions that make them.
const (
	OpParam Op = iota
	OpConst
	OpConstInt
	OpAdd
	OpSub
	OpMul
	OpDiv
	OpSqrt
	OpFMA
	OpMin
	OpMax
	OpLess
	OpLessEqual
	OpEqual
	OpSelect
	OpBits
	OpFromBits
	OpFloat
	OpAddInt
	OpSubInt
	OpMulInt
	OpAnd
	OpXor
	OpShiftLeft
	OpShiftRight
)

func apply(op Op, args ...*Node) *Node { return &Node{Op: op, Args: args} }

// Equal constants share a node, and so a register.
var constants = map[[2]uint32]*Node{}

func constant(op Op, bits uint32) *Node {
	key := [2]uint32{uint32(op), bits}
	if constants[key] == nil {
		constants[key] = &Node{Op: op, Bits: bits}
	}
	return constants[key]
}

// Const is a float32 constant.
func Const(c float32) Value { return Value{constant(OpConst, math.Float32bits(c))} }

// ConstInt is an int32 constant.
func ConstInt(c int32) Int { return Int{constant(OpConstInt, uint32(c))} }

// Add is a + b.
func Add(a, b Value) Value { return Value{apply(OpAdd, a.node, b.node)} }

// Sub is a - b.
func Sub(a, b Value) Value { return Value{apply(OpSub, a.node, b.node)} }

// Mul is a * b, rounded; it is never fused with an Add.
func Mul(a, b Value) Value { return Value{apply(OpMul, a.node, b.node)} }

// Div is a / b.
func Div(a, b Value) Value { return Value{apply(OpDiv, a.node, b.node)} }

// Sqrt is the square root of a.
func Sqrt(a Value) Value { return Value{apply(OpSqrt, a.node)} }

// FMA is a*b + c, rounded once.
func FMA(a, b, c Value) Value { return Value{apply(OpFMA, a.node, b.node, c.node)} }

// Min is a if a < b, and otherwise b: so b wins a tie, or if either is NaN.
func Min(a, b Value) Value { return Value{apply(OpMin, a.node, b.node)} }

// Max is a if a > b, and otherwise b: so b wins a tie, or if either is NaN.
func Max(a, b Value) Value { return Value{apply(OpMax, a.node, b.node)} }

// Less is a < b. Every comparison with a NaN is false.
func Less(a, b Value) Mask { return Mask{apply(OpLess, a.node, b.node)} }

// LessEqual is a <= b.
func LessEqual(a, b Value) Mask { return Mask{apply(OpLessEqual, a.node, b.node)} }

// Equal is a == b.
func Equal(a, b Value) Mask { return Mask{apply(OpEqual, a.node, b.node)} }

// Select is yes where m holds, and no elsewhere.
func Select(m Mask, yes, no Value) Value { return Value{apply(OpSelect, m.node, yes.node, no.node)} }

// Bits is the bit pattern of a. That of a NaN differs between processors, so it
// must not reach any result but a NaN.
func Bits(a Value) Int { return Int{apply(OpBits, a.node)} }

// FromBits is the float32 with bit pattern a.
func FromBits(a Int) Value { return Value{apply(OpFromBits, a.node)} }

// Float is the float32 nearest to a.
func Float(a Int) Value { return Value{apply(OpFloat, a.node)} }

// AddInt is a + b, wrapping round.
func AddInt(a, b Int) Int { return Int{apply(OpAddInt, a.node, b.node)} }

// SubInt is a - b, wrapping round.
func SubInt(a, b Int) Int { return Int{apply(OpSubInt, a.node, b.node)} }

// MulInt is a * b, wrapping round.
func MulInt(a, b Int) Int { return Int{apply(OpMulInt, a.node, b.node)} }

// And is a & b.
func And(a, b Int) Int { return Int{apply(OpAnd, a.node, b.node)} }

// Xor is a ^ b.
func Xor(a, b Int) Int { return Int{apply(OpXor, a.node, b.node)} }

// ShiftLeft is a << by.
func ShiftLeft(a Int, by uint32) Int {
	return Int{&Node{Op: OpShiftLeft, Args: []*Node{a.node}, Bits: by}}
}

// ShiftRight is a >> by, keeping the sign.
func ShiftRight(a Int, by uint32) Int {
	return Int{&Node{Op: OpShiftRight, Args: []*Node{a.node}, Bits: by}}
}
