package job

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor"
)

// Report is what `coord check` says about a job.
type Report struct {
	Name  string `json:"name"`
	RunID string `json:"run_id"`

	TrainRows int `json:"train_rows"`
	EvalRows  int `json:"eval_rows"`
	// UnlabeledRows were left out.
	UnlabeledRows int `json:"unlabeled_rows"`
	// Schema is nil if the rows come from a torch file's dataset(split).
	*data.Schema

	Model      string         `json:"model"`
	Parameters int            `json:"parameters"`
	Tensors    []ReportTensor `json:"tensors"`
	Optimizer  string         `json:"optimizer"`

	Batch         int   `json:"batch"`
	Shards        int   `json:"shards"`
	Steps         int64 `json:"steps"`
	StepsPerEpoch int64 `json:"steps_per_epoch"`
	// Memory is the bytes of a worker that holds every shard.
	Memory int64 `json:"memory_bytes"`

	// Warnings say what looks wrong with the data, though it does not stop the job.
	Warnings []string `json:"warnings"`
}

// ReportTensor is one of the model's parameters.
type ReportTensor struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
}

// Describe says how the job's data is read, and how large the job is.
func (p *Parts) Describe() Report {
	r := Report{
		Name: p.Spec.Name, RunID: p.Spec.RunID(),
		TrainRows: p.Data.Train.Rows(), UnlabeledRows: p.Data.Unlabeled, Schema: p.Data.Schema,
		Model: p.Spec.ModelName(), Parameters: tensor.TotalLen(p.Model.Parameters()), Optimizer: p.Spec.OptimizerName(),
		Batch: p.Plan.BatchRows(0), Shards: p.Spec.Shards, Steps: p.Spec.Steps, StepsPerEpoch: p.Spec.StepsPerEpoch,
		Memory: p.Memory(p.Spec.Shards), Warnings: append([]string{}, p.Data.Warnings()...),
	}
	if p.Spec.ownsRows() {
		r.Schema, r.Warnings = nil, []string{}
	}
	if p.Data.Eval != nil {
		r.EvalRows = p.Data.Eval.Rows()
	}
	for _, info := range p.Model.Parameters() {
		r.Tensors = append(r.Tensors, ReportTensor{info.Name, info.Shape})
	}
	return r
}

// WriteText writes the report for a person to read. Text from the data is quoted.
func (r Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }

	line("job\t%s (run id %s)", r.Name, r.RunID)
	line("rows\t%s for training, %s for evaluation", count(r.TrainRows), count(r.EvalRows))
	if r.UnlabeledRows > 0 {
		line("\t%s left out, as they have no label", count(r.UnlabeledRows))
	}
	if r.Schema == nil {
		line("\tfrom dataset(split)")
	} else {
		r.writeSchema(line)
	}
	if r.Optimizer == "" {
		line("model\t%s", r.Model)
		line("training\t%s steps, each on all rows, in %d shards", count(r.Steps), r.Shards)
	} else {
		r.writeNetwork(line)
	}
	line("memory\tabout %s for one worker", size(r.Memory))
	for _, warning := range r.Warnings {
		line("warning\t%s", warning)
	}
	return table.Flush()
}

func (r Report) writeSchema(line func(format string, args ...any)) {
	switch {
	case len(r.Columns) == 0:
		line("inputs\tshape %v", r.Shape)
	case r.PixelScale != 0:
		line("inputs\tshape %v: %s columns, read as pixels and divided by %g", r.Shape, count(len(r.Columns)), r.PixelScale)
	default: // the shape would count one-hot codes, which trees and embeddings never make
		line("inputs\t%s of the table's columns", count(len(r.Columns)))
		for _, column := range r.Columns {
			line("\t%q\t%s", column.Name, describeColumn(column))
		}
	}
	label := ""
	if r.Label != "" {
		label = fmt.Sprintf("%q: ", r.Label)
	}
	switch r.Task {
	case data.Classification:
		line("label\t%s%s classes: %s", label, count(len(r.Classes)), firstFew(r.Classes))
	case data.Regression:
		line("label\t%sa number, mean %s, scale %s", label, Figure(r.LabelMean), Figure(r.LabelScale))
	case data.NextToken:
		line("label\tthe next byte")
	default:
		line("label\tnone, as the model needs none")
	}
}

func (r Report) writeNetwork(line func(format string, args ...any)) {
	line("model\t%s, %s parameters", r.Model, count(r.Parameters))
	for _, t := range r.Tensors {
		line("\t%s\t%v", t.Name, t.Shape)
	}
	line("training\t%s, %s steps (%s an epoch), batch %s in %d shards", r.Optimizer, count(r.Steps), count(r.StepsPerEpoch), count(r.Batch), r.Shards)
}

func describeColumn(column data.Column) string {
	text := fmt.Sprintf("%s, mean %s, deviation %s", column.Kind, Figure(column.Mean), Figure(column.Deviation))
	switch {
	case column.Kind == data.Category:
		text = fmt.Sprintf("%s categories: %s", count(len(column.Categories)), firstFew(column.Categories))
	case column.Deviation == 0:
		text = fmt.Sprintf("%s, constant, so it has no effect", column.Kind)
	case column.Kind == data.Date:
		const day = 24 * 60 * 60
		text = fmt.Sprintf("date, mean %s, deviation %s days", time.Unix(int64(column.Mean*day), 0).UTC().Format(time.DateOnly), Figure(column.Deviation))
	}
	if column.Missing > 0 {
		text += fmt.Sprintf("; %s missing", count(column.Missing))
	}
	return text
}

// Figure writes a number for a person: to four digits, but a price or the like in full.
func Figure(x float64) string {
	if size := math.Abs(x); size >= 1000 && size < 1e15 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.4g", x)
}

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// firstFew quotes the start of a list.
func firstFew(names []string) string {
	const shown = 10
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > shown {
		quoted = append(quoted, fmt.Sprintf("and %s more", count(len(names)-shown)))
	}
	return strings.Join(quoted, ", ")
}
