package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/local"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// clientCommand returns a command that talks to a cluster.
func clientCommand(use, short string, run func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use: use, Short: short, Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := cluster.client()
			if err != nil {
				return err
			}
			return run(cmd.Context(), c, args)
		},
	}
	cluster.add(cmd.Flags())
	return cmd
}

func submitCommand() *cobra.Command {
	var (
		jobFile    jobFlags
		follow     followFlags
		submission client.Submission
		wait       bool
	)
	cmd := clientCommand("submit JOB.yaml", "Send a job and its data to a cluster, or resume the job of its name",
		func(ctx context.Context, c *client.Client, args []string) (err error) {
			if !wait && (follow.timeout > 0 || follow.digest != "") {
				return errors.New("--timeout and --expect-digest need --wait")
			}
			if submission.Spec, submission.Cache, err = jobFile.seal(ctx, args[0]); err != nil {
				return err
			}
			status, err := c.Submit(ctx, submission)
			if err != nil {
				return err
			}
			if wait {
				return watch(ctx, c, status.Name, &follow)
			}
			return reportJob(status, follow.json)
		})
	flags := cmd.Flags()
	flags.BoolVar(&wait, "wait", false, "follow the job to its end; Ctrl-C only detaches")
	flags.BoolVar(&submission.Fresh, "fresh", false, "start over, setting the earlier run of this name aside")
	flags.Var(checked[*int64]{&submission.PauseAt, parseStep}, "pause-at", "checkpoint and pause once this many `steps` are done")
	jobFile.add(flags)
	follow.add(flags)
	return cmd
}

func parseStep(text string) (*int64, error) {
	step, err := strconv.ParseInt(text, 10, 64)
	if err != nil || step < 0 {
		return nil, errors.New("give a whole number from 0")
	}
	return &step, nil
}

func watchCommand() *cobra.Command {
	var follow followFlags
	cmd := clientCommand("watch JOB", "Follow a job to its end; Ctrl-C only detaches",
		func(ctx context.Context, c *client.Client, args []string) error {
			return watch(ctx, c, args[0], &follow)
		})
	follow.add(cmd.Flags())
	return cmd
}

func watch(ctx context.Context, c *client.Client, name string, follow *followFlags) error {
	err := follow.follow(ctx, func(ctx context.Context, see func(*pb.Event)) (*pb.Result, error) {
		return c.Watch(ctx, name, see)
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; the job goes on, and `coord watch %s` follows it again", local.ErrInterrupted, name)
	}
	return err
}

// reportJob says in a line where a job stands.
func reportJob(status *pb.JobStatus, asJSON bool) error {
	if asJSON {
		return printJSON(pb.Plain(status))
	}
	say(os.Stdout, "%s is %s at step %d of %d", status.Name, status.State, status.Step, status.Steps)
	return nil
}
