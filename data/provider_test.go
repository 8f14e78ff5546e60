package data

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/option"
)

// scripted does what the test that names it says.
type scripted struct {
	Count int `json:"count" range:"[0,9]"`
}

var script func(*Writer) error

func init() { Register("scripted", scripted{}) }

func (scripted) Provide(_ context.Context, to *Writer) error { return script(to) }

func prepareProvided(t *testing.T, keys map[string]any, provide func(*Writer) error) (string, error) {
	t.Helper()
	cache, err := OpenCache(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	script = provide
	var spec Spec
	if err := option.Decode(map[string]any{"train": keys}, &spec); err != nil {
		return "", err
	}
	spec.Resolve("/jobs")
	id, err := cache.Prepare(t.Context(), spec, Regression)
	if left, _ := filepath.Glob(filepath.Join(cache.dir, "*"+partialSuffix)); left != nil {
		t.Errorf("%v is left behind", left)
	}
	return id, err
}

func TestASourcesRowsArePreparedAsTheSameTableIs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte("n,word,ok,day,y\n"+
		"1.234,\"a;b,c|d;e;f;g;h\",true,2024-01-31 12:00:00.5,0.5\n,\"say \"\"hi\"\"\",false,2024-02-01,1e21\n,x,true,,-3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	want, err := prepareProvided(t, map[string]any{"table": path, "label": "y"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := prepareProvided(t, map[string]any{"scripted": nil, "label": "y"}, func(to *Writer) error {
		if to.Dir != "/jobs" {
			t.Errorf("the folder is %q", to.Dir)
		}
		to.Columns("n", "word", "ok", "day", "y")
		return errors.Join(
			to.Row(1.234, "a;b,c|d;e;f;g;h", true, time.Date(2024, 1, 31, 13, 0, 0, 5e8, time.FixedZone("", 3600)), float32(0.5)),
			to.Row(nil, `say "hi"`, false, time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC), 1e21),
			to.Row(math.NaN(), "x", true, nil, int8(-3)))
	})
	if got != want || err != nil {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestASourcesMistakesAreNamed(t *testing.T) {
	row := func(cells ...any) func(*Writer) error {
		return func(to *Writer) error {
			to.Columns("x", "y")
			_ = to.Row(cells...) // an error counts even so
			return nil
		}
	}
	usual := map[string]any{"scripted": nil, "label": "y"}
	for _, c := range []struct {
		keys    map[string]any
		provide func(*Writer) error
		want    string
	}{
		{usual, row(1), "train.scripted: row 1 has 1 cells, but the source named 2 columns"},
		{usual, row([]int{1}, 1), `train.scripted: row 1 has a []int in column "x"`},
		{usual, row(math.Inf(1), 1), "train.scripted: scripted"},
		{usual, func(*Writer) error { return nil }, "train.scripted: the source gave no rows"},
		{usual, func(*Writer) error { return errors.New("no such query") }, "train.scripted: no such query"},
		{usual, func(*Writer) error { panic("oops") }, `train.scripted: the source "scripted" panicked: oops`},
		{map[string]any{"scripted": nil, "label": "z"}, row(1, 2), `train.label: scripted:1: unknown column "z"`},
		{map[string]any{"scripted": map[string]any{"count": 10}}, nil, "train.scripted.count: must be in the range"},
		{map[string]any{"scriptd": nil}, nil, `did you mean "scripted"?`},
		{map[string]any{"scripted": nil, "table": "rows.csv"}, nil, "give only one"},
	} {
		if _, err := prepareProvided(t, c.keys, c.provide); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
