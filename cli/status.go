package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/client"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := clientCommand("status [JOB]", "Show where every job stands, or one in detail",
		func(ctx context.Context, c *client.Client, args []string) error {
			name := append(args, "")[0]
			cluster, err := c.Status(ctx, name)
			switch {
			case err != nil:
				return err
			case asJSON && name == "":
				return printJSON(pb.Plain(cluster))
			case asJSON:
				return printJSON(pb.Plain(cluster.Jobs[0]))
			case name == "":
				return printJobs(cluster)
			}
			return printJob(cluster.Jobs[0])
		})
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

func printJobs(cluster *pb.ClusterStatus) error {
	say(os.Stdout, "%s and %s", plural(len(cluster.Jobs), "job"), plural(len(cluster.Members), "worker"))
	if len(cluster.Jobs) == 0 {
		return nil
	}
	rows := [][]string{{"JOB", "STATE", "PRIORITY", "STEP", "LOSS", "SAMPLES/S", "WORKERS", "DIGEST"}}
	for _, j := range cluster.Jobs {
		rows = append(rows, []string{
			j.Name, j.State, fmt.Sprint(j.Priority), fmt.Sprintf("%d/%d", j.Step, j.Steps), fmt.Sprintf("%.4g", j.Loss),
			fmt.Sprintf("%.0f", j.SamplesPerS), fmt.Sprint(len(j.Workers)), j.Result.GetDigest(),
		})
	}
	err := printTable(rows)
	for _, j := range cluster.Jobs {
		for _, note := range j.Notes {
			say(os.Stdout, "%s: %s", j.Name, note)
		}
	}
	return err
}

func printJob(j *pb.JobStatus) error {
	rows := [][]string{
		{"job", fmt.Sprintf("%s (run %s)", j.Name, j.RunId)},
		{"state", j.State},
		{"priority", fmt.Sprint(j.Priority)},
		{"step", fmt.Sprintf("%d/%d, loss %.4g, %s", j.Step, j.Steps, j.Loss, rateText(j.SamplesPerS))},
	}
	if c := j.Checkpoint; c != nil {
		rows = append(rows, []string{"checkpoint", fmt.Sprintf("step %d, digest %s", c.Step, c.Digest)})
	}
	if eval := j.Result.GetEval(); len(eval) > 0 {
		rows = append(rows, []string{"eval", metricsText(eval)})
	}
	for _, seat := range j.Workers {
		rows = append(rows, []string{fmt.Sprint("ring ", j.Generation), fmt.Sprintf("%s at %s, shards %v", seat.Id, seat.Address, seat.Shards)})
	}
	for _, note := range j.Notes {
		rows = append(rows, []string{"note", note})
	}
	return printTable(rows)
}

func membersCommand() *cobra.Command {
	var asJSON bool
	cmd := clientCommand("members", "List the workers recorded in etcd",
		func(ctx context.Context, c *client.Client, _ []string) error {
			cluster, err := c.Status(ctx, "")
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(pb.Plain(cluster)["members"])
			}
			rows := [][]string{{"ID", "HOST", "PID", "ADDRESS", "THREADS", "STATE", "JOB"}}
			for _, m := range cluster.Members {
				rows = append(rows, []string{m.Id, m.Host, fmt.Sprint(m.Pid), m.Address, fmt.Sprint(m.Threads), m.State, m.Job})
			}
			return printTable(rows)
		})
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}
