package kernel

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/internal/raw"
)

var record = flag.Bool("record", false, "add the hashes of new kernels, and drop those of removed ones")

// TestGoldenHashes holds every processor and compiler setting to the same bits.
// Recording never replaces a hash, since new bits are a new numerics version.
func TestGoldenHashes(t *testing.T) {
	const path = "testdata/hashes.json"
	var golden map[string]string
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &golden)
	}
	if err != nil {
		t.Fatal(err)
	}

	kept := map[string]string{}
	for _, d := range described {
		hash, memory := xxh3.New(), fenced(t, len(d.params))
		for values := range valueMixes {
			_, _ = hash.Write(raw.Bytes(d.run(Active(), trial{rows: 20, width: 101, values: values}, memory)))
		}
		got := fmt.Sprintf("%016x", hash.Sum64())
		want, ok := golden[d.name]
		if !ok && *record {
			want = got
		}
		if got != want {
			t.Errorf("%s hashes to %s, want %q; if the change is meant, delete its line from %s and run go generate", d.name, got, want, path)
		}
		kept[d.name] = want
	}

	if *record {
		text, err := json.MarshalIndent(kept, "", "  ")
		if err == nil {
			err = os.WriteFile(path, append(text, '\n'), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
