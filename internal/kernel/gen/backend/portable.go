package backend

import (
	"fmt"
	"math"
	"strings"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// goExpressions are the operations in Go; the helpers are in kernel's scalar.go.
// The conversions keep the compiler from fusing a product with a later sum.
var goExpressions = map[vector.Op]string{
	vector.OpAdd:        "%s + %s",
	vector.OpSub:        "%s - %s",
	vector.OpMul:        "float32(%s * %s)",
	vector.OpDiv:        "%s / %s",
	vector.OpSqrt:       "float32(math.Sqrt(float64(%s)))",
	vector.OpFMA:        "FMA32(%s, %s, %s)",
	vector.OpMin:        "pick(%[1]s < %[2]s, %[1]s, %[2]s)",
	vector.OpMax:        "pick(%[1]s > %[2]s, %[1]s, %[2]s)",
	vector.OpLess:       "%s < %s",
	vector.OpLessEqual:  "%s <= %s",
	vector.OpEqual:      "%s == %s",
	vector.OpSelect:     "pick(%s, %s, %s)",
	vector.OpBits:       "int32(math.Float32bits(%s))",
	vector.OpFromBits:   "math.Float32frombits(uint32(%s))",
	vector.OpFloat:      "float32(%s)",
	vector.OpAddInt:     "%s + %s",
	vector.OpSubInt:     "%s - %s",
	vector.OpMulInt:     "%s * %s",
	vector.OpAnd:        "%s & %s",
	vector.OpXor:        "%s ^ %s",
	vector.OpShiftLeft:  "%s << %d",
	vector.OpShiftRight: "%s >> %d",
}

// twins writes the portable twins, which say what the assembly means.
func twins(kernels []*vector.Kernel) *source {
	s := newSource("package kernel\n\nimport \"math\"")
	s.line("\n// No twin is inlined, lest a product in a caller's argument be fused into it.")
	s.line("\nconst sumLanes = %d", vector.Lanes)
	for _, k := range kernels {
		t := twin{s, k, map[*vector.Node]string{}}
		t.function()
	}
	return s
}

// twin writes one portable twin. Its own variables end in an underscore, to keep clear of parameters.
type twin struct {
	*source
	k     *vector.Kernel
	names map[*vector.Node]string
}

func (t twin) function() {
	t.line("\n//go:noinline\nfunc %s%s {", routine(t.k, "Portable"), signature(t.k))
	uniforms, steps := t.k.Schedule()
	t.defineUniforms(uniforms)

	first, width := t.k.First(vector.KindSlice), t.k.First(vector.KindWidth)
	if width != nil {
		t.line("for row_ := range len(%s) / %s {", first.Name, width.Name)
	}
	for _, p := range t.k.Params {
		switch {
		case p.Kind != vector.KindSlice && p.Kind != vector.KindBytes:
		case width != nil:
			t.line("%s := %[1]s[row_*%s:][:%[2]s]", p.Name, width.Name)
		case p != first:
			t.line("%s = %[1]s[:len(%s)]", p.Name, first.Name) // spares the bounds checks
		}
	}
	for i, r := range t.k.Reductions {
		if r.Largest {
			t.line("r%d_ := float32(math.Inf(-1))", i)
		} else {
			t.line("var r%d_ laneSums", i)
		}
	}
	t.line("for i_ := range %s {", first.Name)
	t.element(steps)
	t.line("}")
	t.finishReductions()
	if width != nil {
		t.line("}")
	}
	t.line("}")
}

func (t twin) defineUniforms(uniforms []*vector.Node) {
	for i, n := range uniforms {
		name := fmt.Sprintf("c%d_", i)
		switch {
		case n.Op == vector.OpConst:
			t.line("%s := constant(%#08x) // %v", name, n.Bits, math.Float32frombits(n.Bits))
		case n.Op == vector.OpConstInt:
			t.line("%s := int32(%#x)", name, int32(n.Bits))
		case n.Param.Kind == vector.KindPerRow:
			name = n.Param.Name + "[row_]"
		default:
			name = n.Param.Name
		}
		t.names[n] = name
	}
}

func (t twin) element(steps []*vector.Node) {
	for i, n := range steps {
		t.names[n] = fmt.Sprintf("v%d_", i)
		t.line("%s := %s", t.names[n], t.expression(n))
	}
	for _, s := range t.k.Stores {
		t.line("%s[i_] = %s", s.To.Name, t.names[s.Value])
	}
	for i, r := range t.k.Reductions {
		if r.Largest {
			t.line("r%[1]d_ = pick(%[2]s > r%[1]d_, %[2]s, r%[1]d_)", i, t.names[r.Args[0]])
			continue
		}
		var factors []string
		for _, n := range r.Args {
			factors = append(factors, "float64("+t.names[n]+")")
		}
		t.line("r%d_[i_%%sumLanes] += %s", i, strings.Join(factors, " * ")) // exact, so fusing changes nothing
	}
}

func (t twin) expression(n *vector.Node) string {
	if n.Op == vector.OpParam {
		if n.Param.Kind == vector.KindBytes {
			return "int32(" + n.Param.Name + "[i_])"
		}
		return n.Param.Name + "[i_]"
	}
	var args []any
	for _, arg := range n.Args {
		args = append(args, t.names[arg])
	}
	if n.Op == vector.OpShiftLeft || n.Op == vector.OpShiftRight {
		args = append(args, n.Bits)
	}
	return fmt.Sprintf(goExpressions[n.Op], args...)
}

func (t twin) finishReductions() {
	var returned []string
	for i, r := range t.k.Reductions {
		value := fmt.Sprintf("r%d_.total()", i)
		if r.Largest {
			value = fmt.Sprintf("pick(r%d_ == 0, 0, r%[1]d_)", i)
		}
		if r.To == nil {
			returned = append(returned, value)
		} else {
			t.line("%s[row_] = float32(%s)", r.To.Name, value)
		}
	}
	if len(returned) > 0 {
		t.line("return %s", strings.Join(returned, ", "))
	}
}
