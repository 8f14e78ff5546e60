package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/job"
)

func checkCommand() *cobra.Command {
	var jobFile jobFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check JOB.yaml",
		Short: "Validate a job without training it, and say how its data is read",
		Args:  operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, cache, err := jobFile.seal(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			parts, err := job.Build(spec, cache, 1)
			if err != nil {
				return err
			}
			defer func() { _ = parts.Close() }()
			if err := parts.Fits(1); err != nil {
				return err
			}
			if asJSON {
				return printJSON(parts.Describe())
			}
			return parts.Describe().WriteText(os.Stdout)
		},
	}
	jobFile.add(cmd.Flags())
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}
