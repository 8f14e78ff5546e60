package predict

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Gap counts the cells of a table's column that are empty or hold an unseen category, though the column
// had a value in every training row. The model takes them as missing, which it never learned to handle.
type Gap struct {
	Column string `json:"column"`
	Rows   int    `json:"rows"`
	// FirstRow counts data rows from 1.
	FirstRow int `json:"first_row"`
}

// findGaps returns one Gap for each column, or none if no cell of the batch is missing.
func (m *Model) findGaps(b batch, onlyLabeled bool) []Gap {
	columns := m.Schema().Columns
	if len(columns) == 0 {
		return nil
	}
	cells := tensor.Values[float32](b.Set.Stored())
	if vec.AllFinite(cells) {
		return nil
	}
	gaps := make([]Gap, len(columns))
	for row := range b.Set.Rows() {
		if _, labeled := slices.BinarySearch(b.Labeled, row); onlyLabeled && !labeled {
			continue
		}
		for i, cell := range cells[row*len(columns):][:len(columns)] {
			if math.IsNaN(float64(cell)) && columns[i].Missing == 0 {
				gaps[i].add(Gap{columns[i].Name, 1, b.first + row + 1})
			}
		}
	}
	return gaps
}

// add counts in the gap of later rows.
func (g *Gap) add(later Gap) {
	if g.Rows == 0 {
		*g = later
	} else {
		g.Rows += later.Rows
	}
}

func withoutEmpty(gaps []Gap) []Gap {
	return slices.DeleteFunc(gaps, func(g Gap) bool { return g.Rows == 0 })
}
