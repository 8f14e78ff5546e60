package source

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGzipExpandsOnlySoFar(t *testing.T) {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, _ = w.Write(make([]byte, 1<<20))
	_ = w.Close()
	path := filepath.Join(t.TempDir(), "zeros")
	if err := os.WriteFile(path, bytes.Repeat(member.Bytes(), 300), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if n, err := io.Copy(io.Discard, f); n < freeExpansion || err == nil || !strings.Contains(err.Error(), "decompress it yourself") {
		t.Errorf("read %d bytes, then %v", n, err)
	}
}
