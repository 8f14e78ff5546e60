package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/local"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// localWorkerName is the hidden subcommand that `coord run` starts its workers with.
const localWorkerName = "local-worker"

func runCommand() *cobra.Command {
	var (
		jobFile jobFlags
		token   tokenFlags
		follow  followFlags
		web     httpFlags
		config  local.Config
		faults  []string
		verbose bool
	)
	cmd := &cobra.Command{
		Use:   "run JOB.yaml",
		Short: "Train a job on this machine, with real worker processes",
		Long: "Train a job on this machine: an embedded etcd, a coordinator and real worker processes.\n" +
			"Ctrl-C checkpoints and stops. Run again on the same --dir, the job resumes.",
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for _, text := range faults {
				fault, err := local.ParseFault(text)
				if err != nil {
					return err
				}
				config.Faults = append(config.Faults, fault)
			}
			if config.Token, err = token.read("", home.Read); err != nil {
				return err
			}
			if config.HTTP, err = web.listen(cmd.Context(), config.Token); err != nil {
				return err
			}
			config.ShowKey = func(key string) { say(os.Stderr, "dashboard: %s", dashboardLink(config.HTTP.Addr().String(), key)) }
			if config.Command, err = localWorker(); err != nil {
				return err
			}
			if config.Spec, config.Cache, err = jobFile.seal(cmd.Context(), args[0]); err != nil {
				return err
			}
			config.Dir = cmp.Or(config.Dir, filepath.Join("runs", config.Spec.Name))
			if verbose {
				config.Log = os.Stderr
			}
			err = follow.follow(cmd.Context(), func(ctx context.Context, see func(*pb.Event)) (*pb.Result, error) {
				config.See = see
				return local.Run(ctx, config)
			})
			if err == nil && !follow.json {
				say(os.Stdout, "model   %s", filepath.Join(config.Dir, local.ModelName))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addLocalWorkers(flags, &config)
	flags.StringVar(&config.Dir, "dir", "", "the `folder` for checkpoints, the model and metrics.csv (default runs/NAME)")
	flags.BoolVar(&config.Fresh, "fresh", false, "start over, setting the run in --dir aside")
	jobFile.add(flags)
	follow.add(flags)
	web.add(flags)
	flags.Var(span(&config.Chaos, time.Millisecond), "chaos", "kill or freeze a random worker at this mean `interval`")
	flags.StringArrayVar(&faults, "fault", nil, "strike a scripted `fault`, such as kill:worker=1,step=50,phase=reduce (repeatable)")
	flags.BoolVar(&config.NoRespawn, "no-respawn", false, "do not replace a worker that dies")
	addDeadAfter(flags, &config.DeadAfter)
	token.add(flags)
	flags.BoolVar(&verbose, "verbose", false, "copy the log of the coordinator and workers to stderr")
	return cmd
}

func addLocalWorkers(flags *pflag.FlagSet, config *local.Config) {
	flags.Var(count(&config.Workers, local.MaxWorkers), "workers", "the `number` of worker processes (default 2)")
	flags.Var(count(&config.Threads, maxThreads), "threads", "the `number` of threads in each worker (default: its share of the cores)")
}

// localWorker returns the command that starts a worker from this very program, plug-ins and all.
func localWorker() ([]string, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program, to start workers from it: %w", err)
	}
	return []string{program, localWorkerName}, nil
}

func localWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    localWorkerName,
		Hidden: true,
		Args:   operands,
		RunE:   func(cmd *cobra.Command, _ []string) error { return local.Worker(cmd.Context()) },
	}
}
