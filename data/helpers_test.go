package data

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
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
