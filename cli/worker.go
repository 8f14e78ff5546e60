package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/worker"
)

// probePatience is how long a worker may take to answer --probe.
const probePatience = 5 * time.Second

func workerCommand() *cobra.Command {
	var token tokenFlags
	var config worker.Config
	var probe bool
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Train for a cluster",
		Long: "Train for a cluster. `coord token` prints the whole command, with the secret.\n" +
			"SIGTERM or Ctrl-C makes the worker leave between two steps.",
		Args: operands,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Token, err = token.read(defaultHome(), home.Read); err != nil {
				return err
			}
			if probe {
				return probeWorker(cmd.Context(), config)
			}
			config.Log = logs.New(os.Stderr, zap.InfoLevel)
			return worker.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&config.Join, "join", []string{defaultAddress}, "the coordinators' `addresses`")
	flags.Var(count(&config.Threads, maxThreads), "threads", "the `number` of threads (default: every core that it may use)")
	flags.StringVar(&config.Listen, "listen", "", "the `address` of its port for other workers (default: any free port)")
	flags.StringVar(&config.Advertise, "advertise", "", "the `address` that other workers are to dial (default: the one that reaches the coordinator)")
	addPython(flags, "take torch jobs, and run their code with this `interpreter`")
	flags.BoolVar(&probe, "probe", false, "a health check: print the id of the worker that runs at --listen, or exit 1")
	token.add(flags)
	return cmd
}

func probeWorker(ctx context.Context, config worker.Config) error {
	if config.Listen == "" {
		return errors.New("--probe needs the --listen address of the worker to ask")
	}
	key, err := trust.NewKey(config.Token)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	id, err := rpc.Identify(ctx, key, nil, config.Listen)
	if err != nil {
		return &client.Failure{Err: err}
	}
	say(os.Stdout, "%s", id)
	return nil
}
