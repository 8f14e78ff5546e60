package cli

import "github.com/spf13/cobra"

func coordCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "coord",
		Short: "Train one model on a changing set of workers, with the same bits on any number of them",
		Long: "Lockstep trains one model on a changing set of workers, with the same bits on any number of them.\n\n" +
			"Every flag has a variable: --dead-after is LOCKSTEP_DEAD_AFTER. The cluster's secret is LOCKSTEP_TOKEN.",
		Example: "  coord run examples/digits.yaml --workers 4",
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("On this machine:",
		runCommand(),
		checkCommand(),
		verifyCommand(),
		cacheCommand(),
		optimizersCommand(),
		compareCommand(),
		benchCommand(),
	)
	group("With a trained model:",
		predictCommand(),
		evaluateCommand(),
		generateCommand(),
	)
	group("On a cluster:",
		serveCommand(),
		workerCommand(),
		tokenCommand(),
		membersCommand(),
		submitCommand(),
		statusCommand(),
		watchCommand(),
		pauseCommand(),
		resumeCommand(),
		cancelCommand(),
		deleteCommand(),
		exportCommand(),
	)
	root.AddCommand(localWorkerCommand())
	return root
}
