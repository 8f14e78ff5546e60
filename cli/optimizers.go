package cli

import (
	"encoding/json"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/optim"
)

func optimizersCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "optimizers [NAME]",
		Short: "List the optimizers and schedules, with their options and defaults",
		Args:  operands,
		RunE: func(_ *cobra.Command, args []string) error {
			optimizers, schedules := optim.List(), optim.ListSchedules()
			if len(args) > 0 {
				var names []string
				other := func(e optim.Entry) bool {
					names = append(names, e.Name)
					return e.Name != args[0]
				}
				optimizers, schedules = slices.DeleteFunc(optimizers, other), slices.DeleteFunc(schedules, other)
				if len(optimizers)+len(schedules) == 0 {
					return option.Unknown("optimizer or schedule", args[0], names)
				}
			}
			if asJSON {
				return printJSON(map[string]any{"optimizers": optimizers, "schedules": schedules})
			}
			if err := printEntries("optimizer", optimizers); err != nil {
				return err
			}
			return printEntries("schedule", schedules)
		},
	}
	addJSON(cmd.Flags(), &asJSON)
	return cmd
}

func printEntries(kind string, entries []optim.Entry) error {
	for _, entry := range entries {
		say(os.Stdout, "%s %s: %s", kind, entry.Name, entry.Summary)
		var rows [][]string
		for _, o := range entry.Options {
			value, err := json.Marshal(o.Default)
			if err != nil {
				return err
			}
			rows = append(rows, []string{"  " + o.Key, string(value), o.Range, o.Help})
		}
		if err := printTable(append(rows, nil)); err != nil {
			return err
		}
	}
	return nil
}
