package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/gauge"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// sumSizes are in bytes: from a sum that only latency bounds to one that only bandwidth does.
var sumSizes = []int{4 << 10, 64 << 10, 1 << 20, 16 << 20}

const (
	// unreached is more steps than any measurement lasts.
	unreached = 1e12
	// mostShards is the most that a job may have, and so the largest ring.
	mostShards = 1024
)

// benchmark is the flags and the work of `coord bench`.
type benchmark struct {
	venue
	jobFile jobFlags
	length  time.Duration
	scratch string
}

type benchReport struct {
	Workers int         `json:"workers"`
	Sums    []timedSum  `json:"allreduce"`
	Step    *gauge.Step `json:"step,omitempty"`
}

type timedSum struct {
	Bytes   int     `json:"bytes"`
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"bytes_per_s"`
}

func benchCommand() *cobra.Command {
	b := benchmark{length: time.Second}
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "bench [JOB.yaml]",
		Short:   "Time the ring's all-reduce, and split a job's step into compute, network and waiting",
		Example: "  coord bench --workers 4\n  coord bench examples/digits.yaml --addr 192.0.2.10:7480",
		Args:    operands,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if b.scratch, err = os.MkdirTemp("", "lockstep-bench"); err != nil {
				return err
			}
			defer func() { _ = os.RemoveAll(b.scratch) }()
			defer b.tidy(cmd.Context())
			report, err := b.run(cmd.Context(), args)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(report)
			}
			return report.print()
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	b.add(flags)
	flags.Lookup("workers").Usage = "the `number` of workers (default: 2 on this machine, and all that are free on a cluster)"
	flags.Var(span(&b.length, time.Millisecond), "time", "the least `duration` of each measurement")
	b.jobFile.add(flags)
	addJSON(flags, &asJSON)
	return cmd
}

func (b *benchmark) run(ctx context.Context, paths []string) (report benchReport, err error) {
	var spec *job.Spec
	var cache *data.Cache
	if len(paths) > 0 {
		if spec, cache, err = b.jobFile.seal(ctx, paths[0]); err != nil {
			return report, err
		}
	} else if len(b.jobFile.sets) > 0 || b.jobFile.from != "" {
		return report, errors.New("--set and --from change a job: name its file too")
	}
	if report.Workers, err = b.ringSize(ctx, spec); err != nil {
		return report, err
	}
	b.local.Workers = report.Workers
	if spec != nil {
		say(os.Stderr, "timing %s", spec.Name)
		if report.Step, err = b.timeStep(ctx, spec, cache); err != nil {
			return report, err
		}
	}
	for _, size := range sumSizes {
		say(os.Stderr, "timing sums of %s", humanize.IBytes(uint64(size)))
		path, err := gauge.WriteSumsJob(b.scratch, size, report.Workers)
		if err != nil {
			return report, err
		}
		if spec, cache, err = new(jobFlags).seal(ctx, path); err != nil {
			return report, err
		}
		step, err := b.timeStep(ctx, spec, cache)
		if err != nil {
			return report, err
		}
		report.Sums = append(report.Sums, timedSum{size, step.Seconds, float64(size) / step.Seconds})
	}
	return report, nil
}

// ringSize returns the workers to measure: those asked for, or else as many as are free and the job, if any, can seat.
func (b *benchmark) ringSize(ctx context.Context, spec *job.Spec) (int, error) {
	asked, free, seats := b.local.Workers, max(b.local.Workers, 2), mostShards
	if spec != nil {
		seats = min(spec.Shards, spec.Workers.Max)
	}
	if asked > seats {
		return 0, fmt.Errorf("--workers is %d, but the job seats at most %d: lower it, or raise shards and workers.max", asked, seats)
	}
	if !b.isHere() {
		cluster, err := b.status(ctx, "")
		if err != nil {
			return 0, err
		}
		free = 0
		for _, member := range cluster.Members {
			if member.State == "idle" || member.State == "spare" {
				free++
			}
		}
		if needed := max(asked, 1); free < needed {
			return 0, fmt.Errorf("the cluster has %s free, and this needs %d: start more, or pause a job (`coord members` shows what each is doing)", plural(free, "worker"), needed)
		}
	}
	return cmp.Or(asked, min(free, seats)), nil
}

// timeStep trains a job until its ring has been timed, from the end of its first step.
func (b *benchmark) timeStep(ctx context.Context, spec *job.Spec, cache *data.Cache) (step *gauge.Step, err error) {
	spec.Name = fmt.Sprintf("%.40s-bench-%.8s", spec.Name, spec.RunID())
	spec.Steps, spec.EarlyStop, spec.Checkpoint.Every = unreached, nil, job.Interval{Steps: unreached}
	spec.Workers = job.Workers{Min: b.local.Workers, Max: b.local.Workers}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var from *pb.JobStatus
	var next time.Time // asking sooner would only disturb the workers
	_, err = b.train(running, spec, cache, b.scratch, func(event *pb.Event) {
		switch waiting := event.GetWaiting(); {
		case running.Err() != nil:
		case waiting != nil && from != nil:
			stop(fmt.Errorf("the job stopped while it was timed: %s", waiting.Reason))
		case waiting != nil:
			say(os.Stderr, "waiting: %s", waiting.Reason)
		case event.GetProgress() != nil && time.Now().After(next):
			cluster, err := b.status(running, spec.Name)
			if err != nil {
				stop(err)
			} else if now := cluster.Jobs[0]; len(now.Times) > 0 && (from == nil || from.Generation != now.Generation) {
				from, next = now, time.Now().Add(b.length)
			} else if from != nil {
				if step = gauge.Split(from, now, b.length); step != nil {
					stop(nil)
				}
			}
		}
	})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case step != nil:
		return step, nil
	case running.Err() != nil:
		return nil, &client.Failure{Err: context.Cause(running)}
	}
	return nil, cmp.Or[error](err, &client.Failure{Err: errors.New("the job converged before it could be timed: lower --time, or its optimizer's tolerances")})
}

func (r benchReport) print() error {
	say(os.Stdout, "all-reduce on %s", plural(r.Workers, "worker"))
	table := [][]string{{"SIZE", "TIME", "BANDWIDTH"}}
	for _, sum := range r.Sums {
		table = append(table, []string{humanize.IBytes(uint64(sum.Bytes)), secondsText(sum.Seconds), humanize.Bytes(uint64(sum.Rate)) + "/s"})
	}
	if err := printTable(table); err != nil || r.Step == nil {
		return err
	}
	say(os.Stdout, "\na step takes %s", secondsText(r.Step.Seconds))
	percent := func(seconds float64) string { return fmt.Sprintf("%.0f%%", 100*seconds/r.Step.Seconds) }
	table = [][]string{{"WORKER", "HOST", "SHARDS", "COMPUTE", "NETWORK", "WAITING"}}
	for _, w := range r.Step.Workers {
		table = append(table, []string{w.ID, w.Host, fmt.Sprint(w.Shards), percent(w.Compute), percent(w.Network), percent(w.Waiting)})
	}
	return printTable(table)
}

func secondsText(seconds float64) string { return humanize.SIWithDigits(seconds, 1, "s") }
