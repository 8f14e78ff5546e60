package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/lockstep/lockstep/job"
)

// inert keeps text from a file or another machine from acting on the terminal.
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// say writes a line for people.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, inert(fmt.Sprintf(format, args...)))
}

// printJSON writes a value on one line of stdout.
func printJSON(value any) error {
	encoder := json.NewEncoder(stdoutForData()) // JSON escapes only some control characters
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable writes rows of cells to stdout, in columns.
func printTable(rows [][]string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		say(w, "%s", strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return w.Flush()
}

// metricsText lists metrics by name, as in "accuracy 0.9750, loss 0.0912".
func metricsText(metrics map[string]float64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		parts = append(parts, name+" "+job.Figure(metrics[name]))
	}
	return strings.Join(parts, ", ")
}

func plural[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
