package model

import (
	"maps"

	"github.com/lockstep/lockstep/internal/option"
)

// defaultName is the model of a job that names none.
const defaultName = "sequential"

var registry = option.NewRegistry[Options]("model")

// Register makes a model available to job files. Call it from an init function.
// Defaults is a struct whose fields' json tags name the options.
func Register(name string, defaults Options) { registry.Register(name, defaults) }

// Names returns the registered models in order.
func Names() []string { return registry.Names() }

// Decode checks the keys under `model` in a job file.
func Decode(options map[string]any) (Options, error) { return registry.Decode(named(options)) }

// Canonical is like Decode, but returns plain data with every default filled in.
func Canonical(options map[string]any) (map[string]any, error) {
	return registry.Canonical(named(options))
}

func named(options map[string]any) map[string]any {
	if options["name"] != nil {
		return options
	}
	filled := map[string]any{}
	maps.Copy(filled, options)
	filled["name"] = defaultName
	return filled
}
