package cli

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/local"
)

func TestEveryFlagHasAVariable(t *testing.T) {
	samples := []string{"true", "7", "7s", "point", "day_first", "text"}
	for _, cmd := range commands(asProgram(coordCommand())) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			t.Run(cmd.Name()+"/"+flag.Name, func(t *testing.T) {
				takes := func(value string) bool {
					t.Setenv("LOCKSTEP_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), value)
					_ = flagsFromEnvironment(cmd.LocalFlags())
					return flag.Changed
				}
				if !slices.ContainsFunc(samples, takes) {
					t.Errorf("its variable took none of %q", samples)
				}
			})
		})
	}
}

func TestEveryCommandThatReportsTakesJSON(t *testing.T) {
	// These print a log, CSV or a text.
	others := []string{"coord", "serve", "worker", "predict", "generate"}
	for _, cmd := range commands(coord()) {
		if cmd.Flag("json") == nil && !slices.Contains(others, cmd.Name()) {
			t.Errorf("`%s` has no --json", cmd.CommandPath())
		}
	}
}

func TestTheVersionIsLockstepsEvenInAPlugIn(t *testing.T) {
	plugIn := debug.Module{Path: "example.com/lion", Version: "v9.0.0"}
	for want, build := range map[string]*debug.BuildInfo{
		"v1.2.3 (protocol ":  {Main: debug.Module{Path: modulePath, Version: "v1.2.3"}},
		"v1.2.4 (protocol ":  {Main: plugIn, Deps: []*debug.Module{{Path: modulePath, Version: "v1.2.4"}}},
		"v1.2.5 (protocol ":  {Main: plugIn, Deps: []*debug.Module{{Path: modulePath, Version: "v1.2.4", Replace: &debug.Module{Version: "v1.2.5"}}}},
		"(devel) (protocol ": nil,
	} {
		if got := version(build); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q...", got, want)
		}
	}
}

// completions returns what a Tab at the end of the line offers, and then cobra's directive to the shell.
func completions(t *testing.T, line string) []string {
	root := coord()
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	root.SetArgs(strings.Split("__completeNoDesc "+line, " "))
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return strings.Fields(out.String())
}

func TestCompletion(t *testing.T) {
	const anyFile, noFile, unfinished, extensions, folder = ":0", ":4", ":6", ":8", ":16"
	for line, wanted := range map[string][]string{
		"ru":                                 {"run", noFile},
		"run ":                               {"yaml", extensions},
		"run job.yaml ":                      {noFile},
		"run job.yaml --dir ":                {folder},
		"run job.yaml --workers ":            {noFile},
		"run job.yaml --from ":               {"safetensors", extensions},
		"run job.yaml --set ":                {"optimizer", "epochs", "workers", unfinished},
		"status --token-file ":               {anyFile},
		"status --log-format ":               {"json", noFile},
		"predict ":                           {"safetensors", extensions},
		"predict model.safetensors ":         {anyFile},
		"verify ":                            {folder},
		"optimizers ":                        {"adam", noFile},
		"compare job.yaml --optimizers sgd,": {"sgd,adam", unfinished},
	} {
		got := completions(t, line)
		for _, want := range wanted {
			if !slices.Contains(got, want) {
				t.Errorf("`coord %s` offers %q, without %q", line, got, want)
			}
		}
	}
}

func TestCompletedValuesAreAccepted(t *testing.T) {
	t.Setenv("LOCKSTEP_LOG_FORMAT", "")
	predict, _, _ := coord().Find([]string{"predict"})
	for flag, accept := range map[string]func(string) error{
		"predict --decimal ":    predict.Flag("decimal").Value.Set,
		"predict --dates ":      predict.Flag("dates").Value.Set,
		"predict --log-format ": predict.Flag("log-format").Value.Set,
		"run --fault ":          func(text string) error { _, err := local.ParseFault(text); return err },
	} {
		offered := completions(t, flag)
		if len(offered) < 3 {
			t.Errorf("`%s` offers only %q", flag, offered)
		}
		for _, value := range offered[:len(offered)-1] {
			if err := accept(value); err != nil {
				t.Errorf("`%s` offers %q: %v", flag, value, err)
			}
		}
	}
}
