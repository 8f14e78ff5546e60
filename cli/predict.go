package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/predict"
)

func predictCommand() *cobra.Command {
	var use modelFlags
	cmd := &cobra.Command{
		Use:     "predict MODEL.safetensors INPUT",
		Short:   "Print a trained model's predictions as CSV",
		Example: "  coord predict runs/digits/model.safetensors new.csv --keep id > predictions.csv",
		Args:    operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := use.load(args)
			if err != nil {
				return err
			}
			gaps, err := model.WriteCSV(cmd.Context(), stdoutForData(), use.input)
			warnOfGaps(gaps)
			return err
		},
	}
	cmd.Flags().StringArrayVar(&use.input.Keep, "keep", nil, "copy this `column` of the input into the output (repeatable)")
	use.add(cmd.Flags())
	addTypedPython(cmd)
	return cmd
}

func warnOfGaps(gaps []predict.Gap) {
	for i, gap := range gaps {
		if i == shownFeatures {
			say(os.Stderr, "warning: and likewise %s", plural(len(gaps)-i, "more column"))
			break
		}
		say(os.Stderr, "warning: column %q is empty or has a value that training never saw in %s, the first being data row %d; it counts as missing there",
			gap.Column, plural(gap.Rows, "row"), gap.FirstRow)
	}
}

// modelFlags say how a trained model is applied to an input.
type modelFlags struct {
	input   data.Input
	threads int
}

func (f *modelFlags) add(flags *pflag.FlagSet) {
	flags.Var(choice(&f.input.Decimal, "point", "comma"), "decimal", "a table's decimal `mark`, point or comma, if the file does not show it")
	flags.Var(choice(&f.input.Dates, "month_first", "day_first"), "dates", "the `order` of 01/02/2024, month_first or day_first, if the file does not show it")
	flags.Var(count(&f.threads, maxThreads), "threads", "use this `number` of threads (default: all cores)")
}

// load takes the operands MODEL and INPUT.
func (f *modelFlags) load(args []string) (*predict.Model, error) {
	f.input.Path = args[1]
	model, err := predict.Load(args[0])
	if err == nil && f.threads > 0 {
		model.Threads = f.threads
	}
	return model, err
}

// choice is one of some words. Left out, it is "".
func choice(value *string, words ...string) pflag.Value {
	return checked[string]{value, func(text string) (string, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("give %s", strings.Join(words, " or "))
		}
		return text, nil
	}}
}

// stdoutForData passes a file's text on unchanged, unless a terminal would act on it.
func stdoutForData() io.Writer {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return &inertTerminal{}
	}
	return os.Stdout
}

type inertTerminal struct{ held []byte }

// Write holds back the start of a character until its end has come.
func (t *inertTerminal) Write(b []byte) (int, error) {
	t.held = append(t.held, b...)
	if !utf8.FullRune(t.held) {
		return len(b), nil
	}
	_, err := os.Stdout.WriteString(inert(string(t.held)))
	t.held = t.held[:0]
	return len(b), err
}
