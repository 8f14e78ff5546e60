// Package backend turns described kernels into Go and assembly.
package backend

import (
	"fmt"
	"go/format"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// architecture is a GOARCH that has assembly.
type architecture struct {
	name   string
	levels []string // constants of kernel.Level
	// assemble writes, for each kernel and level, the function that routine names.
	assemble func([]*vector.Kernel) ([]byte, error)
}

var architectures = []architecture{amd64, arm}

const generatedBy = "internal/kernel/gen"

// Generate returns every generated file, by its path in the main module.
func Generate(kernels []*vector.Kernel) (map[string][]byte, error) {
	kernels = slices.SortedFunc(slices.Values(kernels), func(a, b *vector.Kernel) int { return strings.Compare(a.Name, b.Name) })
	for _, k := range kernels {
		if err := validate(k); err != nil {
			return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
		}
	}

	const dir = "internal/kernel/"
	files := map[string][]byte{}
	sources := map[string]*source{
		"tensor/vec/vec_gen.go":     wrappers(kernels),
		dir + "kernels_gen.go":      entries(kernels),
		dir + "kernels_gen_test.go": testTable(kernels),
		dir + "twins_gen.go":        twins(kernels),
	}
	var others []string
	for _, arch := range architectures {
		text, err := arch.assemble(kernels)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arch.name, err)
		}
		files[dir+"simd_gen_"+arch.name+".s"] = text
		sources[dir+"simd_gen_"+arch.name+".go"] = dispatchers(kernels, arch.name, arch.levels)
		others = append(others, "!"+arch.name)
	}
	sources[dir+"simd_gen_other.go"] = dispatchers(kernels, strings.Join(others, " && "), nil)

	for name, s := range sources {
		text, err := format.Source([]byte(s.String()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files[name] = text
	}
	return files, nil
}

func validate(k *vector.Kernel) error {
	if k.First(vector.KindSlice) == nil {
		return fmt.Errorf("it needs a Slice to take its length from")
	}
	byRows := k.First(vector.KindWidth) != nil
	if !byRows && (k.First(vector.KindPerRow) != nil || k.First(vector.KindPerColumn) != nil) {
		return fmt.Errorf("PerRow and PerColumn need Rows")
	}
	if byRows && len(results(k)) > 0 {
		return fmt.Errorf("a kernel with Rows reduces with StoreRow, not Return")
	}
	return nil
}
