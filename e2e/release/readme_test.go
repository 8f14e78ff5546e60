//go:build release

package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

const quickstart = "examples/digits.yaml"

// elsewhere lists the README's commands that another part of CI runs, with a file and the text in it that does so.
var elsewhere = map[string]struct{ file, text string }{
	"go test ./...":     {".ci/run", "\n    go test ./...\n"},
	"docker compose up": {"e2e/compose/up_test.go", `"docker-compose", "up")`},
}

var (
	fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	// Those of coord and worker in a sentence are names, which cli's tests check.
	inlineCommand = regexp.MustCompile("`((?:go|docker|git|kubectl|pip|curl|make) [^`]+)`")
	lineOfCommand = regexp.MustCompile(`(?m)^(\$|go|docker|coord|worker) `)
	comment       = regexp.MustCompile(`(^|\s+)#.*`)
	speed         = regexp.MustCompile(`[\d,]+ samples/s`)
)

func readmeDigest(t *testing.T) string {
	found := regexp.MustCompile(`(?m)^digest +(\w+)$`).FindStringSubmatch(read(t, harness.Root, "README.md"))
	if found == nil {
		t.Fatal("the README shows no digest")
	}
	return found[1]
}

// readmeCommands returns the commands to run, in order, and the output that the README shows.
func readmeCommands(t *testing.T) (commands, shown []string) {
	readme := read(t, harness.Root, "README.md")
	for _, block := range fence.FindAllStringSubmatch(readme, -1) {
		switch language, text := block[1], block[2]; {
		case language == "sh":
			for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
				if command := strings.TrimSpace(comment.ReplaceAllString(line, "")); command != "" {
					commands = append(commands, command)
				}
			}
		case language == "" && !lineOfCommand.MatchString(text):
			shown = append(shown, text)
		case !slices.Contains([]string{"go", "python", "yaml", "mermaid"}, language):
			t.Errorf("this block is not run; mark commands as sh, and output with no language:\n%s", block[0])
		}
	}
	for _, span := range inlineCommand.FindAllStringSubmatch(fence.ReplaceAllString(readme, ""), -1) {
		commands = append(commands, span[1])
	}
	return slices.DeleteFunc(commands, func(command string) bool {
		other, ok := elsewhere[command]
		if ok && !strings.Contains(read(t, harness.Root, other.file), other.text) {
			t.Errorf("%s no longer runs `%s`", other.file, command)
		}
		return ok
	}), shown
}

// followReadme types the README's commands into one shell, a line at a time. One that would not end needs an & after it.
func followReadme(sh harness.Shell) {
	t := sh.T
	commands, shown := readmeCommands(t)
	const mark = "end of the command"
	script := "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
	for _, command := range commands {
		// Not set -e, which overlooks a failure before an &&.
		script += command + "\n[ $? = 0 ] || exit 1\necho " + mark + "\n"
	}
	t.Logf("running %q", commands)
	all := sh.Start("bash", "-o", "pipefail", "-c", script).Exits(0).Stdout()
	outputs := strings.Split(all, mark)
	if len(outputs) != len(commands)+1 {
		t.Fatalf("only %d of the commands ran", len(outputs)-1)
	}
	for i, command := range commands {
		if strings.Contains(command, "coord run "+quickstart) && !strings.Contains(command, "--set") && !strings.HasSuffix(command, "&") {
			harness.WantPhrases(t, outputs[i], readmeDigest(t))
		}
	}
	for _, text := range shown {
		harness.WantPhrases(t, speed.ReplaceAllString(all, ""), speed.ReplaceAllString(text, ""))
	}
}
