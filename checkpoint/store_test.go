package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, place string) *Store {
	store := must(OpenStore(t.Context(), place))
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

// wantOnly checks that key is the store's one key, and has the content.
func wantOnly(t *testing.T, store *Store, key, content string) {
	t.Helper()
	r, size, err := store.Open(t.Context(), key)
	check(t, err)
	got, keys := must(io.ReadAll(r)), must(store.List(t.Context(), ""))
	check(t, r.Close())
	if string(got) != content || size != int64(len(content)) || !slices.Equal(keys, []string{key}) {
		t.Errorf("the store has %v, with %q in %s; want only that key, with %q", keys, got, key, content)
	}
}

func filesIn(folder string) int { return len(must(os.ReadDir(folder))) }

type readFunc func() error

func (f readFunc) Read([]byte) (int, error) { return 0, f() }

func TestStore(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(t.TempDir(), link))
	for _, place := range []string{"mem://", filepath.Join(t.TempDir(), "new", "a b%"), "file://" + t.TempDir(), link} {
		store, ctx := open(t, place), t.Context()
		for _, key := range []string{"b/2", "b/1", "a"} {
			check(t, store.Put(ctx, key, strings.NewReader(key)))
		}
		if keys := must(store.List(ctx, "b/")); !slices.Equal(keys, []string{"b/1", "b/2"}) {
			t.Errorf("%s lists %v", place, keys)
		}
		check(t, errors.Join(store.Delete(ctx, "a"), store.Delete(ctx, "a"), store.Delete(ctx, "b/2")))
		wantOnly(t, store, "b/1", "b/1")
		if _, _, err := store.Open(ctx, "a"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: opening a deleted key gives %v", place, err)
		}
		for _, key := range []string{"", "../x", "/x", "a/b/c"} {
			wantError(t, store.Put(ctx, key, strings.NewReader("")), "not a checkpoint key")
		}
	}
}

func TestAPutThatFailsAnywhereLeavesTheOldContent(t *testing.T) {
	const key, next = "job/key", "the new content"
	folder := t.TempDir()
	for _, store := range []*Store{open(t, "mem://"), open(t, folder)} {
		check(t, store.Put(t.Context(), key, strings.NewReader("old")))
		for cut := range len(next) + 1 {
			ctx, cancel := context.WithCancel(t.Context())
			for want, fault := range map[error]readFunc{
				io.ErrUnexpectedEOF: func() error { return io.ErrUnexpectedEOF },
				context.Canceled:    func() error { cancel(); return nil },
			} {
				putCtx := t.Context()
				if errors.Is(want, context.Canceled) {
					putCtx = ctx
				}
				if err := store.Put(putCtx, key, io.MultiReader(strings.NewReader(next[:cut]), fault)); !errors.Is(err, want) {
					t.Errorf("cut at %d: got error %v, want %v", cut, err, want)
				}
				wantOnly(t, store, key, "old")
			}
			cancel()
		}
		check(t, store.Put(t.Context(), key, strings.NewReader(next)))
		wantOnly(t, store, key, next)
	}
	if n := filesIn(filepath.Join(folder, "job")); n != 1 {
		t.Errorf("the folder holds %d files", n)
	}
}

// A copy of the folder, taken while Put runs, is what a kill at that moment would leave.
func TestAPutThatIsKilledAnywhereLeavesTheOldContent(t *testing.T) {
	const key, next = "job/key", "the new content"
	folder := t.TempDir()
	store := open(t, folder)
	for cut := range len(next) + 1 {
		check(t, store.Put(t.Context(), key, strings.NewReader("old")))
		left := t.TempDir()
		check(t, store.Put(t.Context(), key, io.MultiReader(strings.NewReader(next[:cut]), readFunc(func() error {
			wantOnly(t, store, key, "old")
			check(t, os.CopyFS(left, os.DirFS(folder)))
			return io.EOF
		}))))
		before := filesIn(filepath.Join(left, "job"))
		wantOnly(t, open(t, left), key, "old")
		if after := filesIn(filepath.Join(left, "job")); before != 2 || after != 1 {
			t.Errorf("cut at %d: %d files before the store was opened again, and %d after", cut, before, after)
		}
	}
}

func TestWriteFileThatCannotPublishLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "model.safetensors")
	check(t, os.Mkdir(path, 0o700))
	wantError(t, WriteFile(path, strings.NewReader("new")), "cannot write "+path)
	if n := filesIn(folder); n != 1 {
		t.Errorf("the folder holds %d files", n)
	}
}

func TestDeleteRemovesAFolderOnceItIsEmpty(t *testing.T) {
	folder := t.TempDir()
	store, ctx := open(t, folder), t.Context()
	// Each removes the folder under the other's feet.
	var writers sync.WaitGroup
	for _, key := range []string{"job/a", "job/b"} {
		writers.Go(func() {
			for range 50 {
				if err := errors.Join(store.Put(ctx, key, strings.NewReader(key)), store.Delete(ctx, key)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if n := filesIn(folder); n != 0 {
		t.Errorf("the store holds %d folders", n)
	}
}
