package arm64

import "fmt"

// Op is an instruction on vector registers. Go's assembler lacks most of them, so each is written
// as a WORD. The comment beside it is in Arm's syntax, for checking against another assembler.
type Op struct {
	syntax string
	bits   uint32
}

func onSingles(name string, bits uint32) Op { return Op{name + " v%d.4s, v%d.4s, v%d.4s", bits} }
func onDoubles(name string, bits uint32) Op { return Op{name + " v%d.2d, v%d.2d, v%d.2d", bits} }
func onBits(name string, bits uint32) Op    { return Op{name + " v%d.16b, v%d.16b, v%d.16b", bits} }

// The instructions, under Arm's names. A D marks one on 64-bit lanes.
var (
	FADD  = onSingles("fadd", 0x4e20d400)
	FSUB  = onSingles("fsub", 0x4ea0d400)
	FMUL  = onSingles("fmul", 0x6e20dc00)
	FDIV  = onSingles("fdiv", 0x6e20fc00)
	FMLA  = onSingles("fmla", 0x4e20cc00)
	FMAX  = onSingles("fmax", 0x4e20f400)
	FCMEQ = onSingles("fcmeq", 0x4e20e400)
	FCMGE = onSingles("fcmge", 0x6e20e400)
	FCMGT = onSingles("fcmgt", 0x6ea0e400)
	ADD   = onSingles("add", 0x4ea08400)
	SUB   = onSingles("sub", 0x6ea08400)
	MUL   = onSingles("mul", 0x4ea09c00)
	TRN1  = onSingles("trn1", 0x4e802800)
	TRN2  = onSingles("trn2", 0x4e806800)

	FADDD = onDoubles("fadd", 0x4e60d400)
	FMLAD = onDoubles("fmla", 0x4e60cc00)
	TRN1D = onDoubles("trn1", 0x4ec02800)
	TRN2D = onDoubles("trn2", 0x4ec06800)

	AND = onBits("and", 0x4e201c00)
	BIC = onBits("bic", 0x4e601c00)
	ORR = onBits("orr", 0x4ea01c00)
	EOR = onBits("eor", 0x6e201c00)
	BSL = onBits("bsl", 0x6e601c00)
	BIT = onBits("bit", 0x6ea01c00)
	BIF = onBits("bif", 0x6ee01c00)

	FSQRT  = Op{"fsqrt v%d.4s, v%d.4s", 0x6ea1f800}
	SCVTF  = Op{"scvtf v%d.4s, v%d.4s", 0x4e21d800}
	FCVTL  = Op{"fcvtl v%d.2d, v%d.2s", 0x0e617800}
	FCVTL2 = Op{"fcvtl2 v%d.2d, v%d.4s", 0x4e617800}
	FADDPD = Op{"faddp d%d, v%d.2d", 0x7e70d800}
	FMAXV  = Op{"fmaxv s%d, v%d.4s", 0x6e30f800}

	// These are one use each of a more general instruction.
	Zero       = Op{"movi v%d.2d, #0", 0x6f00e400}
	WidenFirst = Op{"fcvt d%d, s%d", 0x1e22c000} // and clear the upper half
	Straddle   = Op{"ext v%d.16b, v%d.16b, v%d.16b, #8", 0x6e004000}
)

// FMLALane is FMLA with one lane of its last register standing for all.
func FMLALane(lane int) Op {
	return Op{fmt.Sprintf("fmla v%%d.4s, v%%d.4s, v%%d.s[%d]", lane), 0x4f801000 | uint32(lane&1)<<21 | uint32(lane>>1)<<11}
}

// SHL shifts 32-bit lanes left.
func SHL(by uint32) Op { return shift("shl", by, 0x4f005400|(32+by)<<16) }

// SSHR shifts 32-bit lanes right, keeping the sign.
func SSHR(by uint32) Op { return shift("sshr", by, 0x4f000400|(64-by)<<16) }

func shift(name string, by, bits uint32) Op {
	if by < 1 || by > 31 {
		panic(fmt.Sprintf("arm64: a shift must be by 1 to 31 bits, not %d", by))
	}
	return Op{fmt.Sprintf("%s v%%d.4s, v%%d.4s, #%d", name, by), bits}
}

// Do writes op. Its registers are in Arm's order, with the destination first.
func (f *File) Do(op Op, registers ...int) {
	var names []any
	for i, r := range registers {
		if r < 0 || r >= Vectors {
			panic(fmt.Sprint("arm64: there is no vector register ", r))
		}
		op.bits |= uint32(r) << [...]int{0, 5, 16}[i]
		names = append(names, r)
	}
	f.Line("WORD $0x%08x // %s", op.bits, fmt.Sprintf(op.syntax, names...))
}

// Move copies a vector register.
func (f *File) Move(to, from int) { f.Do(ORR, to, from, from) }

// LoadVectors loads adjacent vectors of a row, from its vector number first on.
func (f *File) LoadVectors(row Register, first int, vectors ...int) {
	f.inPairs("FLDPQ %d(%s), (F%d, F%d)", "FMOVQ %d(%s), F%d", row, first, vectors)
}

// StoreVectors is the reverse of LoadVectors.
func (f *File) StoreVectors(row Register, first int, vectors ...int) {
	f.inPairs("FSTPQ (F%[3]d, F%[4]d), %[1]d(%[2]s)", "FMOVQ F%[3]d, %[1]d(%[2]s)", row, first, vectors)
}

func (f *File) inPairs(pair, single string, row Register, first int, vectors []int) {
	for ; len(vectors) > 1; first, vectors = first+2, vectors[2:] {
		f.Line(pair, first*VectorSize, row, vectors[0], vectors[1])
	}
	if len(vectors) == 1 {
		f.Line(single, first*VectorSize, row, vectors[0])
	}
}
