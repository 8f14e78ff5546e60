package s3

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep/lockstep/checkpoint"
)

// These tests are of what a real server will not do on cue. e2e/services has a real one.

// scripted gives a store on a server of one file, where script may answer any request first.
func scripted(t *testing.T, script func(http.ResponseWriter, *http.Request) (answered bool)) (*checkpoint.Store, error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	var file atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case script(w, r):
		case r.Method == http.MethodPut:
			content, _ := io.ReadAll(r.Body)
			file.Store(content)
		case r.URL.Query().Get("x-id") == "GetObject":
			_, _ = w.Write(file.Load().([]byte))
		}
	}))
	t.Cleanup(server.Close)
	store, err := checkpoint.OpenStore(t.Context(), "s3://bucket/team?endpoint="+server.URL)
	if err == nil {
		t.Cleanup(func() { _ = store.Close() })
	}
	return store, err
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got error %v, want one with %q", err, phrase)
	}
}

func TestEachRightIsCheckedAtStart(t *testing.T) {
	for action, id := range map[string]string{"write": "PutObject", "read": "GetObject", "delete": "DeleteObject"} {
		_, err := scripted(t, func(w http.ResponseWriter, r *http.Request) bool {
			denied := r.URL.Query().Get("x-id") == id
			if denied {
				http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			}
			return denied
		})
		wantError(t, err, "cannot "+action+": access is denied")
	}
}

func TestAServerThatChangesFilesIsRefused(t *testing.T) {
	_, err := scripted(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("x-id") == "GetObject" {
			_, _ = io.WriteString(w, "21;chunk-signature=")
		}
		return false
	})
	wantError(t, err, "came back changed")
}

func TestOnlyNoSuchKeyMeansAbsent(t *testing.T) {
	bodies := map[string]string{"key": "<Error><Code>NoSuchKey</Code></Error>", "text": "404 page not found", "page": "<html><p>no backend</html>"}
	store, err := scripted(t, func(w http.ResponseWriter, r *http.Request) bool {
		body, known := bodies[strings.TrimPrefix(r.URL.Path, "/bucket/team/")]
		if known {
			http.Error(w, body, http.StatusNotFound)
		}
		return known
	})
	if err != nil {
		t.Fatal(err)
	}
	for key := range bodies {
		if _, _, err := store.Open(t.Context(), key); err == nil || errors.Is(err, fs.ErrNotExist) != (key == "key") {
			t.Errorf("a 404 with a %s gives %v", key, err)
		}
	}
}

func TestOnlyOldUploadsOfCheckpointsAreAborted(t *testing.T) {
	var mu sync.Mutex
	var aborted []string
	_, err := scripted(t, func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		query := r.URL.Query()
		if query.Has("uploads") && query.Get("prefix") == "team/" {
			upload := func(id, name string, age time.Duration) string {
				return fmt.Sprintf("<Upload><Key>team/job/%s</Key><UploadId>%s</UploadId><Initiated>%s</Initiated></Upload>", name, id, time.Now().Add(-age).UTC().Format(time.RFC3339))
			}
			ours := checkpoint.Key(1, "abc")
			_, _ = fmt.Fprint(w, "<ListMultipartUploadsResult>",
				upload("live", ours, time.Hour), upload("foreign", "backup.tar", 48*time.Hour), upload("old", ours, 48*time.Hour),
				"</ListMultipartUploadsResult>")
		} else if r.Method == http.MethodDelete && query.Has("uploadId") {
			aborted = append(aborted, query.Get("uploadId"))
		}
		return false
	})
	mu.Lock()
	defer mu.Unlock()
	if err != nil || !slices.Equal(aborted, []string{"old"}) {
		t.Errorf("aborted %v, with error %v", aborted, err)
	}
}

func TestASilentServerIsGivenUpOnOnce(t *testing.T) {
	defer func(was time.Duration) { longestSilence = was }(longestSilence)
	longestSilence = time.Second
	var asked atomic.Int32
	store, err := scripted(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/hangs") {
			asked.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
		return false
	})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, store.Put(t.Context(), "hangs", strings.NewReader("content")), "silent for 1s")
	if n := asked.Load(); n != 1 {
		t.Errorf("the server was asked %d times", n)
	}
}

// net/http waits for the reply all through a request's body.
func TestASlowUploadIsNotSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer func() { _ = far.Close() }()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		conn, began := watchedConn{near, time.Minute}, time.Now()
		go func() {
			for range 10 {
				time.Sleep(50 * time.Second)
				_, _ = conn.Write([]byte("part"))
			}
		}()
		_, err := conn.Read(make([]byte, 1))
		wantError(t, err, "silent for 1m")
		if waited := time.Since(began); waited != 560*time.Second {
			t.Errorf("gave up after %v", waited)
		}
	})
}
