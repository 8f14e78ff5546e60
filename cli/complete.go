package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/optim"
)

// completionPatience is how long a Tab waits for a cluster's list of jobs.
const completionPatience = time.Second

func words(list ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(list, cobra.ShellCompDirectiveNoFileComp)
}

// beginnings are words that the user has to finish.
func beginnings(list ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(list, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace)
}

func files(extensions ...string) cobra.CompletionFunc {
	if len(extensions) == 0 {
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}

var folders = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)

// completeOperand goes by the operand's name in the usage line.
func completeOperand(name string) cobra.CompletionFunc {
	switch strings.Trim(name, "[]") {
	case "JOB.yaml":
		return files("yaml", "yml", "json")
	case "MODEL.safetensors":
		return files("safetensors")
	case "DIR":
		return folders
	case "JOB":
		return completeJobName
	case "NAME":
		return words(optim.Names()...)
	}
	return files()
}

// completeFlag goes by the flag's name, or else by what its help calls the value.
func completeFlag(flag *pflag.Flag) cobra.CompletionFunc {
	switch flag.Name {
	case "decimal":
		return words("point", "comma")
	case "dates":
		return words("month_first", "day_first")
	case "log-format":
		return words("text", "json")
	case "fault":
		return beginnings("kill:", "freeze:", "leave:", "join:", "flip:")
	case "set", "vary":
		return completeJobKey
	case "optimizers":
		return completeOptimizers
	case "store":
		return folders
	case "python":
		return files()
	}
	switch value, _ := pflag.UnquoteUsage(flag); value {
	case "folder":
		return folders
	case "file":
		return files()
	case "checkpoint":
		return files("safetensors")
	}
	return cobra.NoFileCompletions
}

// addCompletionCommand adds cobra's, which by itself would answer a mistyped shell with a page of help for the shell to run.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd("completion")
	cmd, _, _ := root.Find([]string{"completion"})
	cmd.Args, cmd.RunE = cobra.ArbitraryArgs, func(*cobra.Command, []string) error {
		return errors.New("name a shell: bash, zsh, fish or powershell")
	}
}

// addCompletions teaches the shell the operands and flag values of a command and of those below it.
func addCompletions(cmd *cobra.Command) {
	if names := strings.Fields(cmd.Use)[1:]; cmd.Runnable() {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) >= len(names) {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeOperand(names[len(args)])(cmd, args, typed)
		}
	}
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) {
			// It fails only for a flag that has its completion already.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeFlag(flag))
		})
	}
	for _, below := range cmd.Commands() {
		addCompletions(below)
	}
}

func completeJobName(cmd *cobra.Command, _ []string, _ string) (names []string, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	flags := cmd.Flags()
	_ = flagsFromEnvironment(flags)
	var cluster clusterFlags
	cluster.addresses, _ = flags.GetStringSlice("addr")
	cluster.dir, _ = flags.GetString("dir")
	cluster.file, _ = flags.GetString("token-file")
	c, err := cluster.client()
	if err != nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	status, _ := c.Status(ctx, "")
	for _, j := range status.GetJobs() {
		names = append(names, inert(cobra.CompletionWithDesc(j.Name, j.State)))
	}
	return names, directive
}

func completeJobKey(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	keys := []string{"data", "epochs", "steps"}
	for _, setting := range option.Describe(job.Settings{}) {
		keys = append(keys, setting.Key)
	}
	return beginnings(keys...)(cmd, args, typed)
}

// completeOptimizers finishes the last name of a list.
func completeOptimizers(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	before := typed[:strings.LastIndex(typed, ",")+1]
	var lists []string
	for _, name := range optim.Names() {
		if !slices.Contains(strings.Split(before, ","), name) {
			lists = append(lists, before+name)
		}
	}
	return beginnings(lists...)(cmd, args, typed)
}
