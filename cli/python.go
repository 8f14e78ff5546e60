package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/model/torch"
)

// defaultPython runs a job file's own code, which whoever names the file means to run.
const defaultPython = "python3"

// addPython adds the flags that let this process run a torch job's code.
func addPython(flags *pflag.FlagSet, usage string) {
	var python torch.Python
	flags.Func("python", usage, func(path string) error {
		python.Path = path
		torch.Allow(python)
		return nil
	})
	timeout := span(&python.Timeout, time.Second)
	flags.Func("python-timeout", "count Python as hung when one call takes this `duration` (default 5m)", func(text string) error {
		err := timeout.Set(text)
		torch.Allow(python)
		return err
	})
}

// allowDefaultPython is for the commands that read a job file.
func allowDefaultPython() {
	python := torch.Allowed()
	python.Path = cmp.Or(python.Path, defaultPython)
	torch.Allow(python)
}

// addTypedPython is addPython for a command that reads a model, which may have come from anywhere.
// Only the command line allows its code to run: a variable that was exported for training does not.
func addTypedPython(cmd *cobra.Command) {
	addPython(cmd.Flags(), "run the code in a torch model with this `interpreter` (never taken from LOCKSTEP_PYTHON)")
	typed, args := false, cmd.Args
	cmd.Args = func(cmd *cobra.Command, operands []string) error { // before the variables are read
		typed = cmd.Flags().Changed("python")
		return args(cmd, operands)
	}
	cmd.PreRun = func(*cobra.Command, []string) {
		if !typed {
			torch.Allow(torch.Python{})
		}
	}
}
