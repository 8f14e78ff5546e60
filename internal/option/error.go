// Package option turns plain data from a job file into checked Go structs, and back.
//
// Plain data is map[string]any, []any, string, bool, a number or nil, as YAML
// and JSON parsers give it. A struct declares its options with tags:
//
//	LR   float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
//	Mode string  `json:"mode" oneof:"min max"`
//
// range and oneof apply to each element of a list.
package option

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Path leads to a value through keys (strings) and list indexes (ints).
type Path []any

// String spells the path like layers[2].dense.
func (p Path) String() string {
	var text strings.Builder
	for _, key := range p {
		if index, ok := key.(int); ok {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, ".%s", key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Error is a fault in the value at Path.
type Error struct {
	Path Path
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// At says that err lies under a key (a string) or a list index (an int). It returns nil for nil.
func At(key any, err error) error {
	switch inner := err.(type) { //nolint:errorlint // unwrapping would drop the wrapper's words
	case nil:
		return nil
	case *Error:
		return &Error{Path: append(Path{key}, inner.Path...), Err: inner.Err}
	}
	return &Error{Path: Path{key}, Err: err}
}

// Unknown reports a name that is not among the valid ones, and suggests the nearest if one is near.
func Unknown(kind, name string, valid []string) error {
	if len(valid) == 0 {
		return fmt.Errorf("unknown %s %q: none is allowed here, so remove it", kind, name)
	}
	// Comparing takes time in proportion to both lengths, and a long name is near nothing.
	const compared, listed = 100, 30
	short := strings.ToLower(name[:min(len(name), compared)])
	nearest, least := "", 0
	for _, candidate := range valid {
		lower := strings.ToLower(candidate)
		distance := 2 * levenshtein.ComputeDistance(short, lower)
		if len(lower) > 2 && len(short) > 2 && (strings.HasPrefix(short, lower) || strings.HasPrefix(lower, short) || strings.HasSuffix(short, "_"+lower)) {
			distance = min(distance, 3) // batch_size means batch, unless one letter gives another name
		}
		if initials(short) == lower {
			distance = min(distance, 1) // learning_rate means lr
		}
		// Two edits, which a swap takes, or a third of the letters are near, unless nothing is left.
		if letters := max(len(short), len(lower)); distance > 2*min(max(2, letters/3), letters-1) {
			continue
		}
		distance = 2*distance + differ(short, lower)
		if nearest == "" || distance < least {
			nearest, least = candidate, distance
		}
	}
	choices := strings.Join(valid[:min(len(valid), listed)], ", ")
	if len(valid) > listed {
		choices += ", ..."
	}
	if nearest == "" {
		return fmt.Errorf("unknown %s %q: the choices are %s", kind, name, choices)
	}
	return fmt.Errorf("unknown %s %q: did you mean %q? The choices are %s", kind, name, nearest, choices)
}

func initials(name string) string {
	var letters []byte
	for word := range strings.SplitSeq(name, "_") {
		letters = append(letters, word[:min(len(word), 1)]...)
	}
	return string(letters)
}

// differ is 1 if the first letters differ. It breaks ties, as people seldom mistype the first.
func differ(a, b string) int {
	if a != "" && b != "" && a[0] == b[0] {
		return 0
	}
	return 1
}
