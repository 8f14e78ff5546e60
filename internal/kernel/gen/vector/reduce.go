package vector

// Lanes fixes the order of a sum, and so is part of the numerics version.
// Element i is added to lane i % Lanes. Then the upper half of the lanes is
// added to the lower half, until one is left.
const Lanes = 16

// Reduction turns a value for each element into one number.
type Reduction struct {
	Largest bool    // a float32 maximum; otherwise a float64 sum
	Args    []*Node // the term, or its two factors
	To      *Param  // a PerRow; nil for a result
}

// Sum adds up a in float64.
func Sum(a Value) Reduction { return Reduction{Args: []*Node{a.node}} }

// SumProducts adds up a*b in float64, where each product is exact.
func SumProducts(a, b Value) Reduction { return Reduction{Args: []*Node{a.node, b.node}} }

// Largest is the largest a, or -Inf if there is none. It skips NaNs and never
// yields -0, so it does not depend on any order.
func Largest(a Value) Reduction { return Reduction{Largest: true, Args: []*Node{a.node}} }
