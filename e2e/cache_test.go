package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/e2e/internal/harness"
)

func TestTheCacheIsShownAndCleared(t *testing.T) {
	s := newShell(t)
	s = s.with("LOCKSTEP_CACHE="+s.path("cache"), "LOCKSTEP_CACHE_LIMIT=5MB")
	usage := func(args ...string) (u data.Usage) {
		harness.Check(t, json.Unmarshal([]byte(s.coord("cache", args, "--json").Stdout()), &u))
		return u
	}
	touch := func(when time.Time) (files []string) {
		files, err := filepath.Glob(s.path("cache", "*", "*"))
		harness.Check(t, err)
		for _, file := range files {
			harness.Check(t, os.Chtimes(file, when, when))
		}
		return files
	}

	s.coord("check", digits)
	if u := usage(); u.Dir != s.path("cache") || u.Entries != 1 || u.Bytes == 0 || u.Limit != 5e6 {
		t.Errorf("after one job was checked: %+v", u)
	}
	touch(time.Now().Add(harness.Deadline))
	harness.WantPhrases(t, s.coord("cache", "clear").Stdout(), "in 1 file, kept for", "5.0 MB")

	touch(time.Now().Add(-24 * time.Hour))
	if u := usage("clear"); u.Entries != 0 || u.Bytes != 0 {
		t.Errorf("after clearing: %+v", u)
	}
	s.coord("cache", "clear") // the notes on an entry go once it is gone
	if left := touch(time.Now()); len(left) > 0 {
		t.Errorf("clearing left %q", left)
	}
	s.coord("check", digits)
}
