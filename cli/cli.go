// Package cli is Lockstep's commands, flags and output. A program that
// registers a plug-in and then calls Main can play every role.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/local"
)

// Exit statuses, beside 0.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Main runs the `coord` command line, whose `worker` subcommand is the other role, and exits.
// Started under the name `worker`, as through a link, it is Worker.
func Main() {
	if filepath.Base(os.Args[0]) == "worker" {
		Worker()
	}
	os.Exit(execute(coordCommand()))
}

// Worker runs the `worker` command line, and exits.
func Worker() { os.Exit(execute(workerCommand())) }

func execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second ends the process.
	context.AfterFunc(ctx, stop)
	go reportVitals()

	err := asProgram(root).ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	status := exitUsage
	switch {
	case errors.As(err, new(*client.Failure)), errors.Is(err, client.ErrUnreachable):
		status = exitFailed
	case errors.Is(err, local.ErrInterrupted):
		status = exitInterrupted
	case ctx.Err() != nil:
		err, status = local.ErrInterrupted, exitInterrupted
	}
	if logs.IsJSON() {
		logs.New(os.Stderr, zap.InfoLevel).Error(err.Error())
	} else {
		say(os.Stderr, "%s: %s", root.Name(), err)
	}
	return status
}

// asProgram adds what coord and worker have in common.
func asProgram(root *cobra.Command) *cobra.Command {
	root.SilenceErrors, root.SilenceUsage = true, true
	build, _ := debug.ReadBuildInfo()
	root.Version = version(build)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().Var(logs.Format{}, "log-format", "the `format` of log lines: text or json")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		return errors.Join(flagsFromEnvironment(cmd.Flags()), kernel.Check(), allreduce.CheckEnvironment())
	}
	addCompletions(root)
	addCompletionCommand(root)
	return root
}

// flagsFromEnvironment gives each flag that was not given the value of its
// variable, such as LOCKSTEP_DEAD_AFTER. A repeatable flag takes one value from each line.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "LOCKSTEP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		for line := range strings.Lines(os.Getenv(variable)) {
			if value := strings.TrimSpace(line); value != "" {
				if failure := flags.Set(flag.Name, value); failure != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", variable, failure))
				}
			}
		}
	})
	return err
}

// operands requires the arguments that the command's usage line names; those in brackets are optional.
func operands(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) < len(names)-strings.Count(cmd.Use, "[") || len(args) > len(names) {
		return fmt.Errorf("got %d arguments; the usage is `%s`", len(args), cmd.UseLine())
	}
	if i := slices.Index(args, ""); i >= 0 {
		return fmt.Errorf("%s is empty; the usage is `%s`", names[i], cmd.UseLine())
	}
	return nil
}
