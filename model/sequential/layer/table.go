package layer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// tableDeviation is far below nn.Embedding's 1, whose noise a rare category would never unlearn.
	tableDeviation = 0.01
	// codeRows is how many rows' codes are read at a time.
	codeRows = 64
)

// TableOptions are the key `embeddings` of a model.
type TableOptions struct {
	Dim     int      `json:"dim" range:"[1,4096]" help:"the numbers that stand for a category"`
	Columns []string `json:"columns,omitempty" help:"the categorical columns to embed; all by default"`
	L2      float64  `json:"l2" range:"[0,1e12]" help:"the strength of mini-batch-aware regularization"`
}

// Table turns a table's rows into a network's input, with a learned vector in place of some columns' one-hot codes.
// It is no Layer, since it keeps its gradient sparse even when the network goes through a shard in slices.
type Table struct {
	TableOptions
	embedded   []embeddedColumn
	plain      []plainColumns
	parameters []tensor.Info
	width      int // of an input row

	inGrad []float32 // for all of the step's rows
	rows   []int
	bounds []int
	codes  []int32
}

// embeddedColumn is an nn.Embedding with padding_idx=0, indexed by data.Set.Codes.
type embeddedColumn struct {
	lookup
	column       int
	at           int // in an input row
	offset, size int // among the parameters
	counts       []int
	penalized    []bool // for each code; all false between steps
}

// plainColumns are neighbors that are encoded as usual.
type plainColumns struct{ from, to, at int }

// NewTable checks the options against the data. Its errors are option.Errors, or about all the options.
func NewTable(o TableOptions, schema *data.Schema) (*Table, error) {
	if o.Dim == 0 {
		return nil, errors.New("needs the size of a vector: write it like `embeddings: {dim: 8}`")
	}
	chosen, err := o.choose(schema.Columns)
	if err != nil {
		return nil, err
	}
	t, rest := &Table{TableOptions: o}, data.Schema{}
	for i, c := range schema.Columns {
		if !chosen[i] {
			if i == 0 || chosen[i-1] {
				t.plain = append(t.plain, plainColumns{from: i, at: t.width})
			}
			t.plain[len(t.plain)-1].to, t.width, rest.Columns = i+1, t.width+c.Width(), append(rest.Columns, c)
			continue
		}
		info := tensor.Info{Name: "embeddings." + c.Name + ".weight", Type: tensor.Float32, Shape: []int{1 + len(c.Categories), o.Dim}}
		t.embedded = append(t.embedded, embeddedColumn{
			width: o.Dim, column: i, at: t.width, offset: tensor.TotalLen(t.parameters), size: info.Len(), counts: c.Counts,
		})
		t.parameters, t.width = append(t.parameters, info), t.width+o.Dim
	}
	return t, option.At("columns", rest.CheckOneHot())
}

// choose says which columns are embedded.
func (o TableOptions) choose(columns []data.Column) ([]bool, error) {
	chosen := make([]bool, len(columns))
	var categorical []string
	for i, c := range columns {
		if c.Kind == data.Category {
			chosen[i], categorical = len(o.Columns) == 0, append(categorical, c.Name)
		}
	}
	for n, name := range o.Columns {
		i := slices.IndexFunc(columns, func(c data.Column) bool { return strings.EqualFold(c.Name, strings.TrimSpace(name)) })
		switch {
		case i >= 0 && columns[i].Kind == data.Category:
			chosen[i] = true
		case i >= 0:
			return nil, option.At("columns", option.At(n, fmt.Errorf("the column %q is read as a %s: list it under `categorical`, beside `table`", name, columns[i].Kind)))
		default:
			return nil, option.At("columns", option.At(n, option.Unknown("categorical column", name, categorical)))
		}
	}
	if len(categorical) == 0 {
		return nil, errors.New("the data has no categorical columns: list a table's ids under `categorical`, beside `table`, or remove this key")
	}
	return chosen, nil
}

// Width returns the numbers in a row of input.
func (t *Table) Width() int { return t.width }

// Parameters declares a weight for each embedded column.
func (t *Table) Parameters() []tensor.Info { return t.parameters }

// Scratch estimates the bytes held for a step of so many rows.
func (t *Table) Scratch(rows int) int64 {
	return 4*int64(rows)*int64(t.width+len(t.embedded)*(t.Dim+4)) + int64(tensor.TotalLen(t.parameters)/t.Dim)
}

// Init fills weights with their initial values.
func (t *Table) Init(weights []float32, seed uint64) {
	for _, weight := range tensor.Split(weights, t.parameters) {
		values := tensor.Values[float32](weight)
		clear(values[:t.Dim])
		random.New(seed, weight.Name).Normal(values[t.Dim:], 0, tableDeviation)
	}
}

// Read fills dst with the rows' input. It is safe for concurrent use.
func (t *Table) Read(dst, weights []float32, set *data.Set, rows []int) {
	var buffer [codeRows]int32
	for from := 0; from < len(rows); from += codeRows {
		some, out := rows[from:min(from+codeRows, len(rows))], dst[from*t.width:]
		for _, p := range t.plain {
			set.ColumnInputs(out[p.at:], t.width, some, p.from, p.to)
		}
		for i := range t.embedded {
			e := &t.embedded[i]
			set.Codes(buffer[:], some, e.column)
			e.forward(out[e.at:], t.width, weights[e.offset:], buffer[:len(some)])
		}
	}
}

// Begin starts a gradient for the shards' rows.
func (t *Table) Begin(shards [][]int) {
	t.rows, t.bounds = t.rows[:0], append(t.bounds[:0], 0)
	for _, shard := range shards {
		t.rows = append(t.rows, shard...)
		t.bounds = append(t.bounds, len(t.rows))
	}
	t.inGrad = raw.Reuse(t.inGrad, len(t.rows)*t.width)[:0]
}

// Take is given the gradient of the next rows' input.
func (t *Table) Take(inGrad []float32) { t.inGrad = append(t.inGrad, inGrad...) }

// End follows the Take of the last rows, and gets ready to Fold.
func (t *Table) End(set *data.Set) {
	t.codes = raw.Reuse(t.codes, len(t.rows))
	for i := range t.embedded {
		e := &t.embedded[i]
		set.Codes(t.codes, t.rows, e.column)
		grad := t.inGrad[min(e.at, len(t.inGrad)):]
		for r, code := range t.codes {
			if code == 0 {
				clear(grad[r*t.width:][:t.Dim])
			}
		}
		e.backward(grad, t.width, t.codes, t.bounds, 1, nil)
	}
}

// Fold implements tensor.Folder.
func (t *Table) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	for i := range t.embedded {
		e := &t.embedded[i]
		if part, at := overlap(sum, offset, e.offset, e.size); part != nil {
			e.Fold(part, at, shards, first)
		}
	}
}

// Penalize is mini-batch-aware regularization (Zhou et al., 2018). Each vector w that the rows use, however
// often, costs L2/2 * |w|**2 / n, where n is its category's count in the training data.
// It adds the cost's gradient to gradient, and returns the cost, both times scale.
func (t *Table) Penalize(weights, gradient []float32, set *data.Set, rows []int, scale float64) (cost float64) {
	t.codes = raw.Reuse(t.codes, len(rows))
	for i := range t.embedded {
		e := &t.embedded[i]
		if e.penalized == nil {
			e.penalized = make([]bool, e.size/t.Dim)
		}
		set.Codes(t.codes, rows, e.column)
		for _, code := range t.codes {
			if code == 0 || e.penalized[code] {
				continue
			}
			e.penalized[code] = true
			from, strength := e.offset+int(code)*t.Dim, t.L2*scale/float64(e.counts[code-1])
			vec.AddScaled(gradient[from:][:t.Dim], float32(strength), weights[from:][:t.Dim])
			cost += float64(strength * vec.SumSquares(weights[from:][:t.Dim]))
		}
		for _, code := range t.codes {
			e.penalized[code] = false
		}
	}
	return cost / 2
}
