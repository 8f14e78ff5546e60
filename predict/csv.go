package predict

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
)

// WriteCSV writes a header, and then a line for each row of the input: its kept cells and its prediction.
// No cell can act as a formula in a spreadsheet. An error in the input's first rows leaves w untouched.
func (m *Model) WriteCSV(ctx context.Context, w io.Writer, input data.Input) ([]Gap, error) {
	names := m.columnNames()
	for _, name := range input.Keep {
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("cannot keep the column %q, as the output has its own of that name: rename it in %s", name, input.Path)
		}
	}
	var header bytes.Buffer
	if err := csv.NewWriter(&header).WriteAll([][]string{appendInert(nil, slices.Concat(input.Keep, names))}); err != nil {
		return nil, err
	}
	write := func(lines []byte) error {
		_, err := header.WriteTo(w) // which empties it
		if err == nil {
			_, err = w.Write(lines)
		}
		return err
	}
	gaps, err := process(ctx, m, input, func(instance model.Model) worker[[]byte] {
		predictor, format := m.newPredictor(instance, input.Path), newFormatter(m.Schema())
		return func(b batch) ([]byte, error) {
			predictions, err := predictor.predict(b)
			return format.lines(predictions), err
		}
	}, write)
	if err != nil {
		return nil, err
	}
	return gaps, write(nil)
}

// columnNames names the cells that a formatter writes after the kept ones.
func (m *Model) columnNames() []string {
	numbered := func(prefix string) (names []string) {
		for i := range m.trained.Outputs {
			names = append(names, prefix+strconv.Itoa(i))
		}
		return names
	}
	names := []string{"prediction"}
	switch schema := m.Schema(); {
	case schema.Task == data.Unsupervised:
		return numbered("feature_")
	case schema.Task == data.NextToken:
		return append(names, "probability")
	case schema.Targets > 1:
		return numbered("prediction_")
	default:
		for _, class := range schema.Classes {
			names = append(names, "p_"+class)
		}
		return names
	}
}

// formatter turns predictions into lines of CSV.
type formatter struct {
	task   data.Task
	digits int // of a value

	out   bytes.Buffer
	text  *csv.Writer // writes the cells that may need quotes to out
	cells []string
}

func newFormatter(schema *data.Schema) *formatter {
	const float32Digits, float64Digits = 8, 17
	f := &formatter{task: schema.Task, digits: float32Digits}
	// A label far from zero, such as a time, needs more digits to show the model's own.
	if offset := math.Abs(schema.LabelMean / schema.LabelScale); offset > 1 {
		f.digits = int(min(float32Digits+math.Ceil(math.Log10(offset)), float64Digits))
	}
	f.text = csv.NewWriter(&f.out)
	return f
}

func (f *formatter) lines(predictions []Prediction) []byte {
	f.out.Reset()
	for _, p := range predictions {
		f.cells = appendInert(f.cells[:0], p.Kept)
		switch f.task {
		case data.Classification:
			f.cells = append(f.cells, inert(p.Class))
		case data.NextToken:
			escaped := strconv.QuoteToASCII(p.Class)
			f.cells, p.Probabilities = append(f.cells, inert(escaped[1:len(escaped)-1])), p.Probabilities[p.class:][:1]
		}
		if len(f.cells) > 0 {
			_ = f.text.Write(f.cells) // a buffer cannot fail
			f.text.Flush()
			f.out.Bytes()[f.out.Len()-1] = ',' // numbers follow on the same line
		}
		numbers := f.out.AvailableBuffer()
		for _, probability := range p.Probabilities {
			numbers = append(strconv.AppendFloat(numbers, float64(probability), 'g', -1, 32), ',')
		}
		for _, value := range p.Values {
			numbers = append(strconv.AppendFloat(numbers, value, 'g', f.digits, 64), ',')
		}
		numbers[len(numbers)-1] = '\n'
		f.out.Write(numbers)
	}
	return bytes.Clone(f.out.Bytes())
}

func appendInert(dst, cells []string) []string {
	for _, cell := range cells {
		dst = append(dst, inert(cell))
	}
	return dst
}

// signedNumber matches either decimal mark, and separators of thousands.
var signedNumber = regexp.MustCompile(`^ *[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%? *$`)

// inert puts an apostrophe before a cell that a spreadsheet would take for a formula.
// Some skip blanks first, and some accept the full-width signs.
func inert(cell string) string {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(cell, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }))
	if strings.ContainsRune("=+-@＝＋－＠", first) && !signedNumber.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
