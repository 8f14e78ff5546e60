package data

import (
	"bytes"
	"compress/gzip"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func newCache(tb testing.TB) *Cache { return must(OpenCache(tb.TempDir())) }

func writeFile(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func gzipped(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(content)))
	_ = w.Close()
	return b.String()
}

// tableSpec is a job on a table whose label is y.
func tableSpec(tb testing.TB, content string) Spec {
	return Spec{Train: Source{Table: writeFile(tb, "t.csv", content), Label: "y"}}
}

func load(tb testing.TB, spec Spec, task Task) *Dataset {
	tb.Helper()
	cache := newCache(tb)
	id, err := cache.Prepare(tb.Context(), spec, task)
	check(tb, err)
	d := must(cache.Open(id))
	tb.Cleanup(func() { check(tb, d.Close()) })
	return d
}

func upTo(n int) []int {
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func inputsOf(s *Set) []float32 {
	dst := make([]float32, s.Rows()*s.width)
	for i := range dst {
		dst[i] = 99 // every value must be written
	}
	s.Inputs(dst, upTo(s.Rows()))
	return dst
}

func classesOf(s *Set) []int32 {
	dst := make([]int32, s.Rows())
	s.Classes(dst, upTo(s.Rows()))
	return dst
}

// writeTree writes files under a new folder, and returns it.
func writeTree(tb testing.TB, files map[string]string) string {
	root := tb.TempDir()
	for name, content := range files {
		check(tb, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		check(tb, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func fixture(name string) string { return string(must(os.ReadFile(filepath.Join("testdata", name)))) }

func idOf(tb testing.TB, train Source, task Task) string {
	tb.Helper()
	id, err := newCache(tb).Prepare(tb.Context(), Spec{Train: train}, task)
	check(tb, err)
	return id
}

func wantRefusal(t *testing.T, spec Spec, task Task, parts ...string) {
	t.Helper()
	_, err := newCache(t).Prepare(t.Context(), spec, task)
	wantError(t, err, parts...)
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// readsOrRefuses is what a fuzz target asks: data that is accepted is finite, and streams as it was prepared.
func readsOrRefuses(t *testing.T, train Source, task Task) {
	cache := newCache(t)
	id, err := cache.Prepare(t.Context(), Spec{Train: train}, task)
	if err != nil {
		return
	}
	d := must(cache.Open(id))
	defer func() { check(t, d.Close()) }()
	inputs := inputsOf(d.Train)
	for _, value := range inputs {
		if !(math.Abs(float64(value)) <= math.MaxFloat32) {
			t.Fatalf("an input is %v", value)
		}
	}
	d.Warnings()
	got, err := streamAll(t, d.Schema, Input{Path: *train.files()[0].path, Labeled: true})
	if err == nil && !slices.Equal(got.labeledInputs, inputs) {
		t.Fatalf("streamed %v, but prepared %v", got.labeledInputs, inputs)
	}
}
