package model

import (
	"fmt"
	"maps"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
)

// defaultName is the model of a job that names none.
const defaultName = "sequential"

var registry = option.NewRegistry[Family]("model")

// Family is the keys under `model` in a job file: a struct that is also a [Simple] or an [Options].
// Tags declare each option's key, range and meaning:
//
//	Rank int `json:"rank" range:"[1,1024]" help:"the length of each vector"`
//
// It may implement Validate() error, to check its options together, and Version() string,
// which it changes whenever its arithmetic does. The version is part of the run id.
type Family interface {
	// Task says how the data's labels are to be read.
	Task() data.Task
}

// Register makes a model available to job files. Call it from an init function.
// It panics if the name is taken, or if defaults is neither a Simple nor an Options.
func Register(name string, defaults Family) {
	switch defaults.(type) {
	case Simple, Options:
		registry.Register(name, defaults)
	default:
		panic(fmt.Sprintf("model: %T lacks a method of model.Simple (Task, Declare, Compute) and is no model.Options", defaults))
	}
}

// Names returns the registered models in order.
func Names() []string { return registry.Names() }

// Decode checks the keys under `model` in a job file.
func Decode(options map[string]any) (Options, error) {
	options = named(options)
	family, err := registry.Decode(options)
	if err != nil {
		return nil, err
	}
	if full, ok := family.(Options); ok {
		return full, nil
	}
	return simpleOptions{family.(Simple), fmt.Sprint(options["name"])}, nil
}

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
