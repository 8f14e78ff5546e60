package data

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/option"
)

// Provider is a source of rows that a program adds, such as a query or a generator. Its name stands in
// a job file where `table` would, and its rows are read as a table's are, with the same keys:
//
//	train: {ratings: {users: 200}, label: rating, categorical: [user, item]}
//
// It is a struct whose json, range and help tags declare its options, and it may implement Validate() error.
// It runs where the job is sealed. Workers get the prepared rows, so they need not have it, and the
// run id follows from those rows, so it needs no version.
type Provider interface {
	// Provide writes the names of the columns, and then every row, in the same order each time.
	Provide(ctx context.Context, to *Writer) error
}

var providers = option.NewRegistry[Provider]("source")

// Register makes a source available to job files. Call it from an init function.
// It panics if the name is taken, by another source or by a key of [Source].
func Register(name string, defaults Provider) {
	if slices.Contains(ownKeys(), name) {
		panic(fmt.Sprintf("data: the name %q is a key of every source", name))
	}
	providers.Register(name, defaults)
}

func ownKeys() (keys []string) {
	for _, described := range option.Describe(Source{}) {
		keys = append(keys, described.Key)
	}
	return keys
}

// provided is a Provider as a job names it.
type provided struct {
	Provider
	name, dir string
}

// DecodeOption reads the source from plain data, in which one key may be the name of a Provider.
func (s *Source) DecodeOption(value any) error {
	type plain Source
	given, ok := value.(map[string]any)
	if !ok {
		return option.Decode(value, (*plain)(s))
	}
	rest, own := maps.Clone(given), ownKeys()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if slices.Contains(own, key) {
			continue
		}
		defaults, known := providers.Defaults(key)
		if !known {
			return option.At(key, option.Unknown("key", key, append(own, providers.Names()...)))
		}
		for _, kind := range sourceKinds {
			if rest[kind.key] != nil {
				return keyError(key, fmt.Sprintf("give only one of `%s` and the other source here", key))
			}
		}
		provider, err := option.Over(defaults, given[key])
		if err != nil {
			return option.At(key, err)
		}
		delete(rest, key)
		rest["table"], s.provided = key, &provided{Provider: provider, name: key}
	}
	return option.Decode(rest, (*plain)(s))
}

// provide runs a source's Provider, and makes the source name the table that it wrote.
func (c *Cache) provide(ctx context.Context, s *Source) (err error) {
	file, err := c.createPartial()
	if err != nil {
		return err
	}
	defer func() {
		if err = cmp.Or(err, file.Close()); err != nil {
			_ = os.Remove(file.Name())
		}
	}()
	defer option.Recover(&err, "source", s.provided.name)
	w := &Writer{Dir: cmp.Or(s.provided.dir, "."), ctx: ctx, csv: csv.NewWriter(cacheWriter{file})}
	err = s.provided.Provide(ctx, w)
	w.csv.Flush()
	if err = cmp.Or(ctx.Err(), w.err, err, w.csv.Error()); err == nil && w.rows == 0 {
		return errors.New("the source gave no rows: check its options")
	}
	s.Table, s.Decimal, s.provided = file.Name(), cmp.Or(s.Decimal, "point"), nil
	return err
}

// discard removes the table that p wrote, and has any error about it name the source instead.
func (p *provided) discard(path string, err error) error {
	_ = os.Remove(path)
	if err == nil || !strings.Contains(err.Error(), path) {
		return err
	}
	rename := func(err error) error { return errors.New(strings.ReplaceAll(err.Error(), path, p.name)) }
	located, ok := errors.AsType[*option.Error](err)
	if !ok {
		return rename(err)
	}
	if i := slices.Index(located.Path, "table"); i >= 0 {
		located.Path[i] = p.name
	}
	return &option.Error{Path: located.Path, Err: rename(located.Err)}
}

// Writer takes a Provider's rows. Its first error fails the job, whatever the
// Provider makes of it. It is not safe for concurrent use.
type Writer struct {
	// Dir is the job file's folder, to which paths in the options should be relative.
	Dir string

	ctx     context.Context
	csv     *csv.Writer
	columns []string
	cells   []string
	rows    int
	err     error
}

// Columns names the columns. It comes once, before any Row.
func (w *Writer) Columns(names ...string) {
	if w.columns != nil {
		w.err = cmp.Or(w.err, errors.New("the source named its columns twice"))
	}
	w.columns = slices.Clone(names)
	w.err = cmp.Or(w.err, w.csv.Write(names))
}

// Row adds a row with one cell for each column: a number, a string, a bool, a time.Time, or nil if it is missing.
// It returns an error once the context has ended, and the Provider should then stop.
func (w *Writer) Row(cells ...any) error {
	if w.err = cmp.Or(w.err, w.ctx.Err()); w.err == nil {
		w.err = w.write(cells)
	}
	return w.err
}

func (w *Writer) write(cells []any) error {
	if w.rows++; len(cells) != len(w.columns) {
		return fmt.Errorf("row %d has %d cells, but the source named %d columns: call Columns first, and give a cell for each", w.rows, len(cells), len(w.columns))
	}
	w.cells = w.cells[:0]
	for i, cell := range cells {
		text, ok := spell(cell)
		if !ok {
			return fmt.Errorf("row %d has a %T in column %q: give a number, a string, a bool, a time.Time or nil", w.rows, cell, w.columns[i])
		}
		w.cells = append(w.cells, text)
	}
	return w.csv.Write(w.cells)
}

// spell writes a cell so that reading it back loses nothing.
func spell(cell any) (string, bool) {
	if when, ok := cell.(time.Time); ok {
		return when.UTC().Format(time.RFC3339Nano), true
	}
	switch v := reflect.ValueOf(cell); {
	case cell == nil:
		return "NA", true // a row of empty cells would be passed over
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'g', -1, 64), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	}
	return "", false
}
