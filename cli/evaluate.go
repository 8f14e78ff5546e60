package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/predict"
)

// What a screen can show; --json has all.
const (
	shownClasses  = 30
	shownFeatures = 20
)

func evaluateCommand() *cobra.Command {
	var use modelFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "evaluate MODEL.safetensors INPUT",
		Short: "Score a trained model on labeled input: metrics, a confusion matrix and feature importance",
		Args:  operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := use.load(args)
			if err != nil {
				return err
			}
			var report evaluationReport
			if report.Evaluation, err = model.Evaluate(cmd.Context(), use.input); err != nil {
				return err
			}
			if report.Importance, err = model.Importance(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
			if asJSON {
				return printJSON(report)
			}
			warnOfGaps(report.Gaps)
			return report.print()
		},
	}
	cmd.Flags().StringVar(&use.input.Labels, "labels", "", "the `file` of labels, for an array of inputs")
	use.add(cmd.Flags())
	addJSON(cmd.Flags(), &asJSON)
	addTypedPython(cmd)
	return cmd
}

type evaluationReport struct {
	*predict.Evaluation
	Importance []predict.Feature `json:"importance,omitempty"`
}

func (r evaluationReport) print() error {
	say(os.Stdout, "%s: %s", plural(r.Rows, "row"), metricsText(r.Metrics))
	if r.UnlabeledRows > 0 {
		say(os.Stdout, "%s left out for want of a label", plural(r.UnlabeledRows, "row"))
	}
	var rows [][]string
	if len(r.Classes) > shownClasses {
		say(os.Stdout, "--json has the confusion matrix of the %d classes", len(r.Classes))
	} else if r.Classes != nil {
		header := []string{`actual \ predicted`}
		for _, class := range r.Classes {
			header = append(header, tableCell(class))
		}
		rows = append(rows, nil, header)
		for actual, counts := range r.Confusion {
			row := []string{header[1+actual]}
			for _, n := range counts {
				row = append(row, strconv.Itoa(n))
			}
			rows = append(rows, row)
		}
	}
	if len(r.Importance) > 0 {
		rows = append(rows, nil, []string{"feature", "importance"})
	}
	for i, feature := range r.Importance {
		if i == shownFeatures {
			rows = append(rows, []string{fmt.Sprintf("--json has %d more", len(r.Importance)-i)})
			break
		}
		rows = append(rows, []string{tableCell(feature.Name), fmt.Sprintf("%.1f%%", 100*feature.Importance)})
	}
	return printTable(rows)
}

// tableCell keeps a name from the data short, and on one line.
func tableCell(name string) string {
	quoted := fmt.Sprintf("%.40q", name)
	return quoted[1 : len(quoted)-1]
}
