package layer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/option"
)

var registry = option.NewRegistry[any]("layer")

// Register makes a layer available to job files, under a name in lower case. Call it from an init
// function. Defaults is a struct that is a [Simple] or an [Options]. Its tags and its optional Validate
// and Version methods are those of a model.Family. A layer that draws random numbers in training
// also has IsRandom() bool.
func Register(name string, defaults any) {
	if name != strings.ToLower(name) {
		panic(fmt.Sprintf("layer: the name %q must be in lower case", name))
	}
	switch defaults.(type) {
	case Simple, Options:
		registry.Register(name, defaults)
	default:
		panic(fmt.Sprintf("layer: %T lacks a method of layer.Simple (Declare, Forward, Backward) and is no layer.Options", defaults))
	}
}

// Names returns the registered layers in order.
func Names() []string { return registry.Names() }

// Spec is one entry in a job file's list of layers: `relu`, or `dense: 256`.
// A layer that declares a version has the key `version` beside its name.
type Spec struct {
	Name    string
	Options Options

	registered any // the options as the registry has them; nil if the Spec was not decoded
}

// DecodeOption reads the entry from plain data.
func (s *Spec) DecodeOption(value any) (err error) {
	var name string
	var settings, version any
	switch value := value.(type) {
	case string:
		name = value
	case map[string]any:
		keys := slices.Sorted(maps.Keys(value))
		if version = value["version"]; version != nil {
			keys = slices.DeleteFunc(keys, func(key string) bool { return key == "version" })
		}
		if len(keys) != 1 {
			return fmt.Errorf("must name one layer, but has the keys %.60q: start each layer with a dash of its own", keys)
		}
		name, settings = keys[0], value[keys[0]]
	default:
		return fmt.Errorf("must be a layer such as `relu` or `dense: 256`, not %.60v", value)
	}
	s.Name = strings.ToLower(strings.TrimSpace(name))
	defaults, known := registry.Defaults(s.Name)
	if !known {
		return option.Unknown("layer", name, Names())
	}
	if err := registry.CheckVersion(s.Name, version); err != nil {
		return err
	}
	if s.registered, err = option.Over(defaults, settings); err != nil {
		return option.At(name, err)
	}
	var full bool
	if s.Options, full = s.registered.(Options); !full {
		s.Options = simpleOptions{s.registered.(Simple), s.Name}
	}
	return nil
}

// EncodeOption returns the canonical spelling of what DecodeOption read.
func (s Spec) EncodeOption() any {
	settings := option.Encode(s.registered)
	if version := option.Version(s.registered); version != "" {
		return map[string]any{s.Name: settings, "version": version}
	}
	if settings == nil {
		return s.Name
	}
	return map[string]any{s.Name: settings}
}

func (s Spec) build(at Place) (_ Layer, err error) {
	defer option.Recover(&err, "layer", s.Name)
	at.traits.random = at.traits.random || isRandom(s.registered)
	return s.Options.Build(at)
}

func isRandom(options any) bool {
	random, ok := options.(interface{ IsRandom() bool })
	return ok && random.IsRandom()
}

// noOptions is embedded in the Options of a layer that has none.
type noOptions struct{}

func (noOptions) EncodeOption() any { return nil }

func (noOptions) DecodeOption(value any) error {
	if settings, ok := value.(map[string]any); ok && len(settings) == 0 {
		return nil
	}
	return errors.New("takes no options: write its name alone")
}

// decodeShort decodes a map of options, or the value of their main key alone.
func decodeShort(value any, mainKey string, into any) error {
	if _, isMap := value.(map[string]any); !isMap {
		value = map[string]any{mainKey: value}
	}
	return option.Decode(value, into)
}
