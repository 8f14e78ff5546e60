package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/option"
)

// node is a value of a job file that remembers where it was written.
type node struct {
	place  string           // "job.yaml:12", or the --set that made it
	fields map[string]*node // not nil for a map
	items  []*node          // not nil for a list
	scalar any
	text   string // the scalar as it was typed
}

func (n *node) isNull() bool { return n.fields == nil && n.items == nil && n.scalar == nil }

// plain returns the value as plain data.
func (n *node) plain() any {
	switch {
	case n.fields != nil:
		fields := make(map[string]any, len(n.fields))
		for key, child := range n.fields {
			fields[key] = child.plain()
		}
		return fields
	case n.items != nil:
		items := make([]any, len(n.items))
		for i, child := range n.items {
			items[i] = child.plain()
		}
		return items
	}
	return n.scalar
}

// child returns the value under a key or index, or nil.
func (n *node) child(key any) *node {
	if i, ok := key.(int); ok && i >= 0 && i < len(n.items) {
		return n.items[i]
	}
	return n.fields[fmt.Sprint(key)]
}

// locate starts err with the place of the key that it is about, or of the nearest key above it.
func (n *node) locate(err error) error {
	if err == nil || n == nil {
		return err
	}
	if about, ok := errors.AsType[*option.Error](err); ok {
		for _, key := range about.Path {
			child := n.child(key)
			if child == nil {
				break
			}
			n = child
		}
	}
	return fmt.Errorf("%s: %w", strings.Join(n.addSets([]string{n.place}), " with "), err)
}

// addSets appends each --set that changed something within n, as it may be the real cause.
func (n *node) addSets(places []string) []string {
	if strings.HasPrefix(n.place, setFlag) && !slices.Contains(places, n.place) {
		places = append(places, n.place)
	}
	for _, child := range n.children() {
		places = child.addSets(places)
	}
	return places
}

func (n *node) children() []*node {
	children := slices.Clone(n.items)
	for _, key := range slices.Sorted(maps.Keys(n.fields)) {
		children = append(children, n.fields[key])
	}
	return children
}

const setFlag = "--set "

// set applies one --set path.to.key=VALUE.
func (n *node) set(assignment string) error {
	place := fmt.Sprintf("%s%.200s", setFlag, assignment)
	path, text, ok := strings.Cut(assignment, "=")
	// Errors spell an index as layers[1], so take that too.
	keys := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimSpace(path)), ".")
	if !ok || slices.Contains(keys, "") || len(keys) > maxDepth {
		return fmt.Errorf("%s: write it as path.to.key=VALUE, such as optimizer.lr=0.01", place)
	}
	value, err := parse(text, func(int) string { return place })
	if err != nil {
		return err
	}
	if strings.TrimSpace(text) == "" || value == nil {
		return fmt.Errorf("%s: the value is empty: give one, or null to remove the key", place)
	}
	if value.isNull() && n.fields[keys[0]] == nil {
		n.fields[keys[0]] = value // nothing to remove, but a misspelled key must still be refused
		return nil
	}
	if err := n.put(keys, value); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

// put stores value under keys, making the maps on the way. A null value removes the key.
func (n *node) put(keys []string, value *node) error {
	key, last := keys[0], len(keys) == 1
	if n.items != nil {
		return n.putItem(keys, value)
	}
	if n.isNull() && !value.isNull() {
		n.fields = map[string]*node{}
	}
	child := n.fields[key]
	switch {
	case value.isNull() && (last || child == nil):
		delete(n.fields, key)
		return nil
	case n.fields == nil:
		return fmt.Errorf("is the single value %.60q, so it has no key %q: set it as a whole", n.text, key)
	case last:
		n.fields[key] = value
		return nil
	case child == nil:
		child = &node{place: value.place}
		n.fields[key] = child
	}
	return option.At(key, child.put(keys[1:], value))
}

func (n *node) putItem(keys []string, value *node) error {
	i, err := strconv.Atoi(keys[0])
	last := len(keys) == 1
	switch {
	case err == nil && i == len(n.items) && last && !value.isNull():
		n.items = append(n.items, value)
	case err != nil || i < 0 || i >= len(n.items):
		return fmt.Errorf("is a list of %d, so it has no element %q: use a number, counting from 0", len(n.items), keys[0])
	case !last:
		return option.At(i, n.items[i].put(keys[1:], value))
	case value.isNull():
		n.items = slices.Delete(n.items, i, i+1)
	default:
		n.items[i] = value
	}
	return nil
}

// clone returns a copy that shares nothing with n.
func (n *node) clone() *node {
	clone := *n
	clone.fields, clone.items = maps.Clone(n.fields), slices.Clone(n.items)
	for key, child := range clone.fields {
		clone.fields[key] = child.clone()
	}
	for i, child := range clone.items {
		clone.items[i] = child.clone()
	}
	return &clone
}

// measure returns how many values n holds, itself included, and how deep they nest. A long text counts as several.
func (n *node) measure() (values, depth int) {
	for _, child := range n.children() {
		childValues, childDepth := child.measure()
		values, depth = values+childValues, max(depth, childDepth)
	}
	return values + 1 + len(n.text)/maxKeyBytes, depth + 1
}
