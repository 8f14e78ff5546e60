package option

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Registry finds the options of a kind of part, such as an optimizer, by name.
//
// An entry may implement Validate() error, to check its options together, and
// Version() string, which it changes whenever its arithmetic does.
type Registry[T any] struct {
	kind    string
	mutex   sync.RWMutex
	entries map[string]T
}

// NewRegistry returns an empty registry. Errors call its entries kind.
func NewRegistry[T any](kind string) *Registry[T] {
	return &Registry[T]{kind: kind, entries: map[string]T{}}
}

// Register adds an entry: a struct that holds its defaults. It panics if the name is taken.
func (r *Registry[T]) Register(name string, defaults T) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if _, taken := r.entries[name]; taken {
		panic(fmt.Sprintf("the %s %q is registered twice", r.kind, name))
	}
	if reflect.Indirect(reflect.ValueOf(defaults)).Kind() != reflect.Struct {
		panic(fmt.Sprintf("the defaults of the %s %q must be a struct, not %T", r.kind, name, defaults))
	}
	if method := overlooked(defaults); method != "" {
		panic(fmt.Sprintf("the %s %q has a method that would never be called: declare it as `func (%T) %s`", r.kind, name, defaults, method))
	}
	r.entries[name] = defaults
}

// overlooked returns an optional method that an entry has only by name: with another signature, or on its
// pointer. The compiler cannot object, and a Version that is passed over would let other arithmetic into a job.
func overlooked(entry any) string {
	pointer := reflect.New(reflect.Indirect(reflect.ValueOf(entry)).Type())
	_, versioned := entry.(interface{ Version() string })
	_, random := entry.(interface{ IsRandom() bool })
	_, checked := pointer.Interface().(interface{ Validate() error })
	// With a name that is not constant, the linker would have to keep every method of the program.
	switch {
	case !versioned && pointer.MethodByName("Version").IsValid():
		return "Version() string"
	case !random && pointer.MethodByName("IsRandom").IsValid():
		return "IsRandom() bool"
	case !checked && pointer.MethodByName("Validate").IsValid():
		return "Validate() error"
	}
	return ""
}

// Names returns the registered names in order.
func (r *Registry[T]) Names() []string {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return slices.Sorted(maps.Keys(r.entries))
}

// Defaults returns a copy of the named entry.
func (r *Registry[T]) Defaults(name string) (T, bool) {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	entry, ok := r.entries[name]
	if ok {
		unshare(reflect.ValueOf(&entry).Elem())
	}
	return entry, ok
}

// Decode returns the entry that options["name"] picks, with the other keys decoded over its defaults.
func (r *Registry[T]) Decode(options map[string]any) (none T, err error) {
	if options["name"] == nil {
		return none, fmt.Errorf("needs the key name, to pick the %s: one of %s", r.kind, strings.Join(r.Names(), ", "))
	}
	var name string
	if err := Decode(options["name"], &name); err != nil {
		return none, At("name", err)
	}
	defaults, ok := r.Defaults(name)
	if !ok {
		return none, At("name", Unknown(r.kind, name, r.Names()))
	}
	defer Recover(&err, r.kind, name)
	rest := maps.Clone(options)
	delete(rest, "name")
	if Version(defaults) != "" {
		if err := r.CheckVersion(name, rest["version"]); err != nil {
			return none, err
		}
		delete(rest, "version")
	}
	return Over(defaults, rest)
}

// Over returns defaults, which it may change, with settings decoded over them and validated.
func Over[T any](defaults T, settings any) (entry T, err error) {
	pointer := reflect.New(reflect.TypeOf(defaults))
	pointer.Elem().Set(reflect.ValueOf(defaults))
	fields := reflect.Indirect(pointer.Elem()).Addr().Interface()
	if err := Decode(settings, fields); err != nil {
		return entry, err
	}
	if checked, ok := fields.(interface{ Validate() error }); ok {
		if err := checked.Validate(); err != nil {
			return entry, err
		}
	}
	entry, _ = pointer.Elem().Interface().(T)
	return entry, nil
}

// Version returns the version that an entry declares, or "".
func Version(entry any) string {
	if versioned, ok := entry.(interface{ Version() string }); ok {
		return versioned.Version()
	}
	return ""
}

// CheckVersion refuses a job's `version` key, unless it is nil or that of the named entry.
func (r *Registry[T]) CheckVersion(name string, wanted any) error {
	defaults, _ := r.Defaults(name)
	if own := Version(defaults); wanted != nil && fmt.Sprint(wanted) != own {
		return At("version", fmt.Errorf("the job needs version %v of the %s %q, but this program has version %s: use the same build everywhere",
			wanted, r.kind, name, cmp.Or(own, "none")))
	}
	return nil
}

// Recover is deferred to turn the panic of a registered part into an error that names it and has the stack.
func Recover(err *error, kind, name string) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the %s %q panicked: %v\n%s", kind, name, cause, debug.Stack())
	}
}

// Canonical checks options and returns them with every default, and the entry's version, filled in.
func (r *Registry[T]) Canonical(options map[string]any) (map[string]any, error) {
	entry, err := r.Decode(options)
	if err != nil {
		return nil, err
	}
	canonical, _ := Encode(entry).(map[string]any)
	canonical["name"] = options["name"]
	// Leaving out an empty option would bring back a default that is not empty.
	defaults, _ := r.Defaults(fmt.Sprint(options["name"]))
	encodedDefaults, _ := Encode(defaults).(map[string]any)
	for key := range encodedDefaults {
		if _, kept := canonical[key]; !kept {
			canonical[key] = Encode(options[key])
		}
	}
	if version := Version(entry); version != "" {
		canonical["version"] = version
	}
	return canonical, nil
}

// unshare replaces all that v refers to through exported fields with copies.
func unshare(v reflect.Value) {
	if !v.CanSet() && v.Kind() != reflect.Struct || v.IsZero() {
		return
	}
	copyOf := func(original reflect.Value) reflect.Value {
		clone := reflect.New(original.Type()).Elem()
		clone.Set(original)
		unshare(clone)
		return clone
	}
	switch v.Kind() {
	case reflect.Interface:
		v.Set(copyOf(v.Elem()))
	case reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case reflect.Struct:
		for _, member := range v.Fields() {
			unshare(member)
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			unshare(v.Index(i))
		}
	case reflect.Map:
		clone := reflect.MakeMap(v.Type())
		for key, element := range v.Seq2() {
			clone.SetMapIndex(key, copyOf(element))
		}
		v.Set(clone)
	}
}
