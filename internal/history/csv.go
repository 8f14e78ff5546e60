package history

import (
	"bytes"
	"encoding/csv"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// CSVHeader is how every file of metrics begins.
const CSVHeader = "step,samples,seconds,loss,epoch"

// CSV returns a row for each step that has a point or an evaluation. Cells
// are numbers, and a metric's name has a prefix, so none can be a formula.
func (h *History) CSV() []byte {
	header := strings.Split(CSVHeader, ",")
	fixed := len(header)
	for _, name := range h.Metrics {
		header = append(header, "eval_"+name)
	}
	rows := map[int64][]string{}
	row := func(step int64) []string {
		if rows[step] == nil {
			rows[step] = make([]string, len(header))
			rows[step][0] = strconv.FormatInt(step, 10)
		}
		return rows[step]
	}
	for _, p := range h.Curve {
		copy(row(p.Step)[1:], []string{strconv.FormatInt(p.Samples, 10), p.Seconds.String(), p.Loss.String()})
	}
	for _, e := range h.Evaluations {
		cells := row(e.Step)
		cells[fixed-1] = strconv.FormatInt(e.Epoch, 10)
		for i, value := range e.Values[:min(len(e.Values), len(h.Metrics))] {
			cells[fixed+i] = value.String()
		}
	}

	table := [][]string{header}
	for _, step := range slices.Sorted(maps.Keys(rows)) {
		table = append(table, rows[step])
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(table) // a Buffer takes everything
	return file.Bytes()
}
