package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// pausePatience is how long `pause` waits to see its checkpoint. The order stands either way.
	pausePatience = 30 * time.Second
	pausePoll     = 20 * time.Millisecond
)

func steerCommand(use, short string, steer func(*client.Client, context.Context, string) (*pb.JobStatus, error)) *cobra.Command {
	var asJSON bool
	cmd := clientCommand(use, short, func(ctx context.Context, c *client.Client, args []string) error {
		status, err := steer(c, ctx, args[0])
		for deadline := time.Now().Add(pausePatience); err == nil && status.State == "pausing" && time.Now().Before(deadline); {
			rpc.Sleep(ctx, pausePoll)
			var cluster *pb.ClusterStatus
			if cluster, err = c.Status(ctx, args[0]); err == nil {
				status = cluster.Jobs[0]
			}
		}
		if err != nil {
			return err
		}
		return reportJob(status, asJSON)
	})
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

func pauseCommand() *cobra.Command {
	return steerCommand("pause JOB", "Checkpoint a job and free its workers", (*client.Client).Pause)
}

func resumeCommand() *cobra.Command {
	return steerCommand("resume JOB", "Let a paused job go on", (*client.Client).Resume)
}

func cancelCommand() *cobra.Command {
	return steerCommand("cancel JOB", "End a job now; its checkpoints stay", (*client.Client).Cancel)
}

func deleteCommand() *cobra.Command {
	var asJSON bool
	cmd := clientCommand("delete JOB", "Remove a job that has ended, with its checkpoints and data",
		func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.Delete(ctx, args[0]); err != nil {
				return err
			}
			if asJSON {
				return printJSON(map[string]any{"name": args[0], "state": "deleted"})
			}
			say(os.Stdout, "%s is deleted", args[0])
			return nil
		})
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

func exportCommand() *cobra.Command {
	var asJSON bool
	cmd := clientCommand("export JOB FILE", "Save the model of a job's newest checkpoint, or its metrics if FILE ends in .csv",
		func(ctx context.Context, c *client.Client, args []string) error {
			if strings.EqualFold(filepath.Ext(args[1]), ".csv") {
				return exportMetrics(ctx, c, args[0], args[1], asJSON)
			}
			saved, err := c.Export(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(map[string]any{"file": args[1], "step": saved.Step, "digest": saved.Digest})
			}
			say(os.Stdout, "%s holds the model at step %d, digest %s", args[1], saved.Step, saved.Digest)
			return nil
		})
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

func exportMetrics(ctx context.Context, c *client.Client, name, path string, asJSON bool) error {
	metrics, err := c.Metrics(ctx, name)
	if err != nil {
		return err
	}
	if err := checkpoint.WriteFile(path, bytes.NewReader(metrics)); err != nil {
		return &client.Failure{Err: err}
	}
	if asJSON {
		return printJSON(map[string]any{"file": path})
	}
	say(os.Stdout, "%s holds the metrics of %s", path, name)
	return nil
}
