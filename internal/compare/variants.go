// Package compare runs one job under several settings, and sums up how each did.
package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// MaxRuns bounds variants times seeds, which grows quickly.
const MaxRuns = 1000

// Variant is one way to run the job.
type Variant struct {
	Name string
	// Sets are applied to the job file in order, like --set.
	Sets []string
}

// Request is the flags of `coord compare`.
type Request struct {
	Optimizers []string
	// Variants are NAME={key: value, ...}.
	Variants []string
	// Vary are key=value,value,...
	Vary []string
	// Sets apply to every variant.
	Sets []string
}

// Expand returns each of the optimizers and variants, under each combination of the varied values.
func (r Request) Expand() ([]Variant, error) {
	var variants []Variant
	for _, name := range r.Optimizers {
		// The whole key is replaced, so each optimizer has its own defaults unless told.
		name = strings.TrimSpace(name)
		variants = append(variants, Variant{name, slices.Concat([]string{fmt.Sprintf("optimizer={name: %q}", name)}, r.Sets)})
	}
	for _, text := range r.Variants {
		name, body, _ := strings.Cut(text, "=")
		keys, ok := parseYAML(body).(*ast.MappingNode)
		if !ok || name == "" {
			return nil, fmt.Errorf("--variant %s: write it as 'NAME={batch: full, optimizer: {name: lbfgs}}'", text)
		}
		variant := Variant{name, slices.Clone(r.Sets)}
		for _, entry := range keys.Values {
			variant.Sets = append(variant.Sets, entry.Key.GetToken().Value+"="+entry.Value.String())
		}
		variants = append(variants, variant)
	}
	if len(variants) == 0 {
		if len(r.Vary) == 0 {
			return nil, errors.New("there is nothing to compare: give --optimizers, --vary or --variant")
		}
		variants = []Variant{{Sets: r.Sets}}
	}

	for _, text := range r.Vary {
		key, list, _ := strings.Cut(text, "=")
		values, ok := parseYAML("[" + list + "]").(*ast.SequenceNode)
		if !ok || len(values.Values) == 0 {
			return nil, fmt.Errorf("--vary %s: write it as optimizer.lr=0.1,0.01", text)
		}
		if len(variants)*len(values.Values) > MaxRuns {
			return nil, fmt.Errorf("--vary %s makes more than %d runs: vary fewer values", text, MaxRuns)
		}
		var varied []Variant
		for _, variant := range variants {
			for _, value := range values.Values {
				set := key + "=" + value.String()
				varied = append(varied, Variant{strings.TrimSpace(variant.Name + " " + set), slices.Concat(variant.Sets, []string{set})})
			}
		}
		variants = varied
	}
	for i, variant := range variants {
		if slices.ContainsFunc(variants[:i], func(other Variant) bool { return other.Name == variant.Name }) {
			return nil, fmt.Errorf("%q is asked for twice: give each variant a name of its own", variant.Name)
		}
	}
	return variants, nil
}

// parseYAML returns nil unless text is one YAML document.
func parseYAML(text string) ast.Node {
	file, err := parser.ParseBytes([]byte(text), 0)
	if err != nil || len(file.Docs) != 1 {
		return nil
	}
	return file.Docs[0].Body
}
