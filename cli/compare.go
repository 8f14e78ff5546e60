package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/compare"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// comparison is the flags and the work of `coord compare`.
type comparison struct {
	compare.Request
	venue
	jobFile jobFlags
	seeds   []uint
	target  float64
	dir     string
	asJSON  bool
}

func compareCommand() *cobra.Command {
	var c comparison
	cmd := &cobra.Command{
		Use:   "compare JOB.yaml",
		Short: "Run a job under several optimizers or settings, and give a table and a plot",
		Example: "  coord compare examples/digits.yaml --optimizers sgd,adam --vary optimizer.lr=0.1,0.01 --seeds 1,2,3\n" +
			"  coord compare examples/digits.yaml --optimizers adam --variant 'lbfgs={batch: full, optimizer: lbfgs}'",
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			defer c.tidy(cmd.Context())
			outcomes, name, err := c.run(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("target") {
				c.target = compare.DefaultTarget(outcomes)
			}
			return c.report(name, outcomes)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.Optimizers, "optimizers", nil, "run under each of these `optimizers`, with its own defaults")
	flags.StringArrayVar(&c.Variants, "variant", nil, "also run with some keys replaced, as `NAME={key: value}` (repeatable)")
	flags.StringArrayVar(&c.Vary, "vary", nil, "run each of those under each value, as `path.to.key=A,B` (repeatable)")
	flags.UintSliceVar(&c.seeds, "seeds", nil, "repeat every run under these `seeds`, and not the job's")
	flags.Float64Var(&c.target, "target", 0, "the `loss` to race to (default: one that most variants reach)")
	flags.StringVar(&c.dir, "dir", "", "the `folder` for the plot (default runs/NAME-compare)")
	c.jobFile.add(flags)
	c.add(flags)
	addJSON(flags, &c.asJSON)
	return cmd
}

// run checks every combination, so that a mistake in the last costs no training, and then trains them in turn.
func (c *comparison) run(ctx context.Context, path string) (outcomes []compare.Outcome, name string, err error) {
	if math.IsNaN(c.target) || math.IsInf(c.target, 0) {
		return nil, "", errors.New("--target must be a finite number")
	}
	c.Sets = c.jobFile.sets
	variants, err := c.Expand()
	if err != nil {
		return nil, "", err
	}
	seeds := [][]string{nil}
	if len(c.seeds) > 0 {
		seeds = nil
		for i, seed := range c.seeds {
			if slices.Contains(c.seeds[:i], seed) {
				return nil, "", fmt.Errorf("--seeds has %d twice, and a seed always gives the same run: give each once", seed)
			}
			seeds = append(seeds, []string{fmt.Sprint("seed=", seed)})
		}
	}
	for _, text := range c.Vary {
		if len(c.seeds) > 0 && strings.HasPrefix(text, "seed=") {
			return nil, "", fmt.Errorf("--seeds would override --vary %s: give one of them", text)
		}
	}
	if runs := len(variants) * len(seeds); runs > compare.MaxRuns {
		return nil, "", fmt.Errorf("that is %d runs, and the limit is %d: give fewer seeds or values", runs, compare.MaxRuns)
	}
	var specs []*job.Spec
	var cache *data.Cache
	for _, variant := range variants {
		for _, seed := range seeds {
			var spec *job.Spec
			flags := jobFlags{sets: slices.Concat(variant.Sets, seed), from: c.jobFile.from}
			if spec, cache, err = flags.seal(ctx, path); err == nil {
				err = c.check(spec, cache)
			}
			if err != nil {
				return nil, "", fmt.Errorf("%s: %w", variant.Name, err)
			}
			specs = append(specs, spec)
		}
	}
	name = specs[0].Name
	c.dir = cmp.Or(c.dir, filepath.Join("runs", name+"-compare"))
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return nil, "", fmt.Errorf("%w: choose another --dir", err)
	}

	for i, spec := range specs {
		if i%len(seeds) == 0 {
			outcomes = append(outcomes, compare.Outcome{Name: variants[i/len(seeds)].Name})
		}
		outcome := &outcomes[len(outcomes)-1]
		say(os.Stderr, "run %d of %d: %s, seed %d", i+1, len(specs), outcome.Name, spec.Seed)
		spec.Name = fmt.Sprintf("%.40s-compare-%.8s", name, spec.RunID())
		run := &compare.Run{Seed: spec.Seed, StepsPerEpoch: spec.StepsPerEpoch}
		run.Result, run.Err = c.train(ctx, spec, cache, c.dir, func(event *pb.Event) {
			if run.See(event); event.GetWaiting() != nil && ctx.Err() == nil {
				say(os.Stderr, "waiting: %s", event.GetWaiting().Reason)
			}
		})
		if ctx.Err() != nil {
			return nil, "", ctx.Err()
		}
		// A variant that diverges is a result, and no reason to give up on the others.
		if run.Err != nil && !errors.As(run.Err, new(*client.Failure)) {
			return nil, "", run.Err
		}
		outcome.Runs = append(outcome.Runs, run)
	}
	return outcomes, name, nil
}

func (c *comparison) report(name string, outcomes []compare.Outcome) error {
	rows := compare.Summarize(outcomes, c.target)
	if !slices.ContainsFunc(rows, func(r compare.Row) bool { return r.Loss.N > 0 }) {
		return &client.Failure{Err: fmt.Errorf("every run failed, the first with: %w", outcomes[0].Runs[0].Err)}
	}
	plots := []string{filepath.Join(c.dir, "loss.svg"), filepath.Join(c.dir, "loss.png")}
	// The table comes out even if the plot cannot be saved.
	err := compare.Plot(name, outcomes, c.target, plots...)
	if c.asJSON {
		return errors.Join(err, printJSON(map[string]any{"target": c.target, "variants": rows, "plots": plots}))
	}
	if err = errors.Join(err, printComparison(rows, c.target)); err == nil {
		say(os.Stdout, "plots: %s, %s", plots[0], plots[1])
	}
	return err
}

func printComparison(rows []compare.Row, target float64) error {
	seen := map[string]compare.Spread{}
	for _, row := range rows {
		maps.Copy(seen, row.Eval)
	}
	metrics := slices.Sorted(maps.Keys(seen))
	table := [][]string{{"VARIANT", "FINAL LOSS"}}
	for _, metric := range metrics {
		table[0] = append(table[0], "EVAL "+strings.ToUpper(metric))
	}
	table[0] = append(table[0], fmt.Sprintf("SAMPLES TO %.3g", target), "SECONDS")

	short := func(x float64) string { return fmt.Sprintf("%.3g", x) }
	whole := func(x float64) string { return humanize.Comma(int64(x)) }
	for _, row := range rows {
		cell := func(s compare.Spread, format func(float64) string) string {
			if s.N == 0 {
				return "-"
			}
			text := format(s.Mean)
			if s.N > 1 {
				text += " ± " + format(s.Std)
			}
			if s.N < len(row.Seeds) {
				text += fmt.Sprintf(" (%d of %d)", s.N, len(row.Seeds))
			}
			return text
		}
		line := []string{row.Name, cell(row.Loss, short)}
		for _, metric := range metrics {
			line = append(line, cell(row.Eval[metric], short))
		}
		table = append(table, append(line, cell(row.Samples, whole), cell(row.Seconds, short)))
	}
	err := printTable(table)
	for _, row := range rows {
		if len(row.Errors) > 0 {
			say(os.Stdout, "%s failed: %s", row.Name, row.Errors[0])
		}
	}
	return err
}
