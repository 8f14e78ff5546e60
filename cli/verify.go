package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/local"
)

func verifyCommand() *cobra.Command {
	var asJSON, fromStart bool
	cmd := &cobra.Command{
		Use:   "verify DIR",
		Short: "Replay a run from its oldest kept checkpoint, and exit 1 if a later digest differs",
		Args:  operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			cache, err := data.OpenCache("")
			if err != nil {
				return err
			}
			return local.Verify(cmd.Context(), args[0], cache, fromStart, func(r local.Replay) {
				if asJSON {
					_ = printJSON(r)
				} else if r.Replayed == r.Digest {
					say(os.Stdout, "steps %d to %d replay to %s", r.From, r.Step, r.Digest)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&fromStart, "from-start", false, "replay from step 0, as for a run with only one checkpoint")
	addJSON(cmd.Flags(), &asJSON)
	addTypedPython(cmd)
	return cmd
}
