package data

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

func TestPutStoresOnlyWhatMatchesItsID(t *testing.T) {
	cache, id := newCache(t), fmt.Sprintf("%x", sha256.Sum256([]byte("content")))
	wantError(t, cache.Put(id, strings.NewReader("conten")), "cut short")
	wantError(t, cache.Put(id, iotest.ErrReader(io.ErrClosedPipe)), "closed pipe")
	for _, bad := range []string{"", "../" + id[3:], strings.ToUpper(id), id + "\n"} {
		wantError(t, cache.Put(bad, strings.NewReader("content")), "not a content id")
		_, err := cache.Path(bad)
		wantError(t, err, "not a content id")
	}
	if files := must(os.ReadDir(cache.dir)); len(files) > 0 || cache.Has(id) {
		t.Fatalf("failures left %v", files)
	}
	check(t, cache.Put(id, strings.NewReader("content")))
	cache.setNote(id+sumSuffix, "torn")
	if got := must(os.ReadFile(must(cache.Path(id)))); string(got) != "content" {
		t.Errorf("read back %q", got)
	}
}

func TestManyUsersShareACache(t *testing.T) {
	dir, spec := t.TempDir(), tableSpec(t, cleanTable)
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			cache := must(OpenCache(dir))
			if err := must(cache.Open(must(cache.Prepare(t.Context(), spec, Classification)))).Close(); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
	if entries := must(filepath.Glob(filepath.Join(dir, "*", "*"+entrySuffix))); len(entries) != 1 {
		t.Errorf("entries: %v", entries)
	}
}

func TestTheLeastRecentlyUsedEntriesGo(t *testing.T) {
	t.Setenv("LOCKSTEP_CACHE_LIMIT", "4 kB")
	cache := newCache(t)
	age := func(path string, hours time.Duration) {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-hours*time.Hour)))
	}
	add := func(letter string, hours time.Duration) string {
		id := must(cache.Add(strings.NewReader(strings.Repeat(letter, 1000))))
		age(cache.entryPath(id), hours)
		return id
	}
	open := add("o", 0)
	held := must(cache.open(open))
	defer func() { check(t, held.close()) }()
	age(cache.entryPath(open), 9)
	usedAgain, oldest, newer := add("u", 8), add("a", 7), add("b", 6)
	must(cache.Path(usedAgain))
	partial := must(cache.createPartial())
	check(t, partial.Close())
	age(partial.Name(), 2)

	latest := add("c", 0)
	for id, want := range map[string]bool{open: true, usedAgain: true, oldest: false, newer: true, latest: true} {
		if cache.Has(id) != want {
			t.Errorf("entry %.8s: kept is %v", id, !want)
		}
	}
	if _, err := os.Stat(partial.Name()); err == nil {
		t.Error("an abandoned partial file was kept")
	}
	if huge := must(cache.Add(strings.NewReader(strings.Repeat("h", 9000)))); !cache.Has(huge) {
		t.Error("an entry larger than the limit was removed before it could be used")
	}

	t.Setenv("LOCKSTEP_CACHE_LIMIT", "lots")
	_, err := OpenCache(t.TempDir())
	wantError(t, err, "LOCKSTEP_CACHE_LIMIT", "20GB")
}

func TestWithNoHomeTheCacheIsPrivate(t *testing.T) {
	for name, value := range map[string]string{"LOCKSTEP_CACHE": "", "XDG_CACHE_HOME": "", "HOME": "", "TMPDIR": t.TempDir()} {
		t.Setenv(name, value)
	}
	check(t, os.Chmod(filepath.Dir(must(OpenCache("")).dir), 0o777))
	_, err := OpenCache("")
	wantError(t, err, "not private", "LOCKSTEP_CACHE")
}

func TestOpenRefusesWhatPrepareDidNotWrite(t *testing.T) {
	file := func(version string, class int32) string {
		return string(safetensors.Append(nil,
			[]tensor.Tensor{tensor.Of("train.inputs", []float32{1}, 1, 1), tensor.Of("train.labels", []int32{class}, 1, 1)},
			map[string]string{keyVersion: version, keyUnlabeled: "0", keySchema: `{"shape":[1],"task":"classification","classes":["a"],"targets":1}`}))
	}
	cache := newCache(t)
	check(t, must(cache.Open(must(cache.Add(strings.NewReader(file("1", 0)))))).Close())
	for content, want := range map[string]string{"": "not a safetensors", file("2", 0): "same release", file("1", 1): "do not fit"} {
		_, err := cache.Open(must(cache.Add(strings.NewReader(content))))
		wantError(t, err, want)
	}
}

func TestClearSparesWhatJobsNeed(t *testing.T) {
	cache := newCache(t)
	open := must(cache.Open(must(cache.Prepare(t.Context(), tableSpec(t, cleanTable), Classification))))
	idle := must(cache.Add(strings.NewReader("idle")))
	for _, entry := range must(filepath.Glob(filepath.Join(cache.dir, "*"))) {
		check(t, os.Chtimes(entry, time.Time{}, time.Now().Add(-time.Minute)))
	}
	fresh := must(cache.Add(strings.NewReader("fresh")))
	before, after := cache.Usage(), cache.Clear()
	wantEqual(t, "usage", []any{before.Entries, after.Entries, before.Bytes - after.Bytes, cache.Has(idle), cache.Has(fresh)}, []any{3, 2, uint64(4), false, true})
	check(t, open.Close())
	wantEqual(t, "entries once the job ends", cache.Clear().Entries, 1)
}
