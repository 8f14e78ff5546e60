package layer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/option"
)

var registry = option.NewRegistry[Options]("layer")

// Register makes a layer available to job files, under a name in lower case. Call it from
// an init function. Defaults points to a struct whose fields' json tags name the options.
func Register(name string, defaults Options) { registry.Register(name, defaults) }

// Names returns the registered layers in order.
func Names() []string { return registry.Names() }

// Spec is one entry in a job file's list of layers: `relu`, or `dense: 256`.
type Spec struct {
	Name    string
	Options Options
}

// DecodeOption reads the entry from plain data.
func (s *Spec) DecodeOption(value any) error {
	var name string
	var settings any
	switch value := value.(type) {
	case string:
		name = value
	case map[string]any:
		keys := slices.Sorted(maps.Keys(value))
		if len(keys) != 1 {
			return fmt.Errorf("must name one layer, but has the keys %.60q: start each layer with a dash of its own", keys)
		}
		name, settings = keys[0], value[keys[0]]
	default:
		return fmt.Errorf("must be a layer such as `relu` or `dense: 256`, not %.60v", value)
	}
	s.Name = strings.ToLower(strings.TrimSpace(name))
	var known bool
	if s.Options, known = registry.Defaults(s.Name); !known {
		return option.Unknown("layer", name, Names())
	}
	return option.At(name, option.Decode(settings, s.Options))
}

// EncodeOption returns the entry's one canonical spelling.
func (s Spec) EncodeOption() any {
	settings := option.Encode(s.Options)
	if settings == nil {
		return s.Name
	}
	return map[string]any{s.Name: settings}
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
