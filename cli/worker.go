package cli

import (
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/worker"
)

func workerCommand() *cobra.Command {
	var token tokenFlags
	var config worker.Config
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
	token.add(flags)
	return cmd
}
