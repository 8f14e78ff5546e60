package optim

import (
	"fmt"
	"path"
	"strings"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/tensor"
)

// part is one tensor's place in the flat vector of weights.
type part struct {
	tensor.Info
	from, to int
	decays   bool // no pattern of no_decay matches it
}

func layOut(parameters []tensor.Info, noDecay []string) ([]part, error) {
	parts := make([]part, len(parameters))
	offset := 0
	for i, info := range parameters {
		parts[i] = part{Info: info, from: offset, to: offset + info.Len(), decays: true}
		offset += info.Len()
	}
	for i, pattern := range noDecay {
		if err := exempt(parts, pattern); err != nil {
			return nil, option.At("no_decay", option.At(i, err))
		}
	}
	return parts, nil
}

// exempt turns decay off for the tensors whose name, or its end after any dot, matches the pattern.
func exempt(parts []part, pattern string) error {
	found := false
	var names []string
	for i := range parts {
		names = append(names, parts[i].Name)
		for rest, more := parts[i].Name, true; more; _, rest, more = strings.Cut(rest, ".") {
			matches, err := path.Match(pattern, rest)
			if err != nil {
				return fmt.Errorf("%q is not a pattern such as \"*.bias\": %w", pattern, err)
			}
			if matches {
				parts[i].decays, found = false, true
			}
		}
	}
	if found {
		return nil
	}
	const listed = 40
	if len(names) > listed {
		names = append(names[:listed], "...")
	}
	return fmt.Errorf("the pattern %q matches no tensor: correct or remove it (* stands for any text). The tensors are %s",
		pattern, strings.Join(names, ", "))
}
