package optim

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/option"
)

// Method is an optimizer's options: a struct that is also a [Rule] or a [Searcher].
// Tags declare each option's key, range and meaning:
//
//	LR float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
//
// It may implement Validate() error, to check its options together, and
// Version() string, which it changes whenever its arithmetic does.
type Method interface {
	// Summary says in one line what it is.
	Summary() string
}

var (
	methods   = option.NewRegistry[Method]("optimizer")
	schedules = option.NewRegistry[Schedule]("schedule")
)

// Register makes an optimizer available to job files. It panics if the name is
// taken, or if defaults is neither a Rule nor a Searcher.
func Register(name string, defaults Method) {
	switch defaults.(type) {
	case Rule, Searcher:
		methods.Register(name, defaults)
	default:
		panic(fmt.Sprintf("optim: %T lacks a method of optim.Rule (Rate, Slots, Update) and is no optim.Searcher", defaults))
	}
}

// RegisterSchedule makes a schedule available to job files. It panics if the name is taken.
func RegisterSchedule(name string, defaults Schedule) { schedules.Register(name, defaults) }

// Names returns the names of the registered optimizers, in order.
func Names() []string { return methods.Names() }

// Entry describes an optimizer or a schedule.
type Entry struct {
	Name    string   `json:"name"`
	Summary string   `json:"summary"`
	Options []Option `json:"options"`
	// Searches says that it is a [Searcher], which takes no schedule or clipping and likes a full batch.
	Searches bool `json:"searches,omitempty"`
}

// Option describes one option: its key, default, range and meaning.
type Option = option.Description

// List describes the registered optimizers, in order of name.
func List() []Entry { return list(methods) }

// ListSchedules describes the registered schedules, in order of name.
func ListSchedules() []Entry { return list(schedules) }

func list[T Method](registry *option.Registry[T]) []Entry {
	var entries []Entry
	for _, name := range registry.Names() {
		defaults, _ := registry.Defaults(name)
		_, searches := Method(defaults).(Searcher)
		entries = append(entries, Entry{Name: name, Summary: defaults.Summary(), Options: option.Describe(defaults), Searches: searches})
	}
	return entries
}
