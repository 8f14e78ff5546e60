//go:build release

package release

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// tab prints what bash offers for the line in $0, by calling the function that the script has registered.
const tab = `
. /usr/share/bash-completion/bash_completion || exit
COMP_LINE=$0 COMP_POINT=${#0}
read -ra COMP_WORDS <<<"$0"
[[ $0 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
. <("${COMP_WORDS[0]}" completion bash --no-descriptions)
$(complete -p "${COMP_WORDS[0]}" | sed 's/.*-F \([^ ]*\).*/\1/')
printf '%s\n' "${COMPREPLY[@]}"`

// wantCompletion presses Tab in an unpacked archive.
func wantCompletion(sh harness.Shell) {
	sh = sh.With("PATH=" + sh.Dir + ":/usr/bin:/bin")
	sh.Start("./coord", "serve", "--listen", "127.0.0.1:0").Logs("leading", 1)
	sh.Run("./coord", "submit", quickstart)
	for line, want := range map[string]string{
		"coord sub":                            "submit",
		"coord run examples/digits":            "examples/digits-cnn.yaml examples/digits.yaml",
		"coord run examples/data/":             "examples/data/clicks",
		"coord run job.yaml --fre":             "--fresh",
		"coord run job.yaml --fault fr":        "freeze:",
		"coord verify ":                        "bench deploy docs examples proto",
		"coord watch ":                         "digits",
		"coord predict m.safetensors --dates ": "day_first month_first",
		"worker --jo":                          "--join",
		"worker --log-format j":                "json",
	} {
		got := strings.Fields(sh.Run("bash", "-c", tab, line))
		if slices.Sort(got); strings.Join(got, " ") != want {
			sh.T.Errorf("a Tab after %q offers %q, want %q", line, got, want)
		}
	}
}
