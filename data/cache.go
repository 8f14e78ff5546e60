package data

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"
)

// Suffixes of the files in a cache.
const (
	entrySuffix   = ".entry"   // content, named by its id
	sumSuffix     = ".sum"     // an entry's xxh3, which is many times quicker to check than its id
	recipeSuffix  = ".recipe"  // the id that some sources and options were prepared into
	partialSuffix = ".partial" // being written
)

const (
	cacheLayout  = "v1"
	defaultLimit = "20GB"
	bufferSize   = 256 << 10
)

var idPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Cache is a folder of files named by their content id, the SHA-256 in hex.
// An entry is checked whenever it is asked for, and a damaged one counts as absent.
// Many goroutines and processes may use one cache at once.
type Cache struct {
	// Progress, if set, is called often while Prepare works, by one goroutine at a time for each call of it.
	Progress func(Progress)

	dir   string
	limit uint64
}

// OpenCache opens the cache in dir. "" means $LOCKSTEP_CACHE, else the user's cache
// folder, else a private temporary one. $LOCKSTEP_CACHE_LIMIT bounds its size.
func OpenCache(dir string) (*Cache, error) {
	setting := cmp.Or(os.Getenv("LOCKSTEP_CACHE_LIMIT"), defaultLimit)
	limit, err := humanize.ParseBytes(setting)
	if err != nil {
		return nil, fmt.Errorf("LOCKSTEP_CACHE_LIMIT is %q: give a size such as 500MB or 20GB", setting)
	}
	if dir = cmp.Or(dir, os.Getenv("LOCKSTEP_CACHE")); dir == "" {
		dir, err = defaultCacheDir()
	}
	c := &Cache{dir: filepath.Join(dir, cacheLayout), limit: limit}
	if err == nil {
		err = os.MkdirAll(c.dir, 0o700)
	}
	if err != nil {
		return nil, cacheError(err)
	}
	return c, nil
}

func defaultCacheDir() (string, error) {
	const writable = 2 // W_OK
	if home, err := os.UserCacheDir(); err == nil {
		dir := filepath.Join(home, "lockstep")
		if os.MkdirAll(dir, 0o700) == nil && syscall.Access(dir, writable) == nil {
			return dir, nil
		}
	}
	// One name for all the user's processes, so that they share entries. Anyone could have made it.
	dir := filepath.Join(os.TempDir(), fmt.Sprint("lockstep-cache-", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err == nil && (info.Mode()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()) {
		err = fmt.Errorf("%s is not private to this user", dir)
	}
	return dir, err
}

func cacheError(err error) error {
	return fmt.Errorf("cannot write to the data cache: %w; set LOCKSTEP_CACHE to a writable folder with room", err)
}

// Dir returns the folder that OpenCache takes to open this cache again.
func (c *Cache) Dir() string { return filepath.Dir(c.dir) }

// Has reports whether the cache holds a sound entry with the id.
func (c *Cache) Has(id string) bool {
	_, err := c.Path(id)
	return err == nil
}

// Path returns the file of a sound entry.
func (c *Cache) Path(id string) (string, error) {
	m, err := c.open(id)
	if err != nil {
		return "", err
	}
	return c.entryPath(id), m.close()
}

// Add stores the content of r and returns its id.
func (c *Cache) Add(r io.Reader) (id string, err error) { return c.store(false, copyFrom(r)) }

// Put stores the content of r, durably, unless its id differs from the given one.
func (c *Cache) Put(id string, r io.Reader) error {
	if err := CheckID(id); err != nil {
		return err
	}
	_, err := c.store(true, copyFrom(Verify(id, r)))
	return err
}

// Verify returns a reader of r that fails at its end unless the content has the id.
func Verify(id string, r io.Reader) io.Reader { return &verifier{want: id, r: r, hash: sha256.New()} }

type verifier struct {
	want string
	r    io.Reader
	hash hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if id := hex.EncodeToString(v.hash.Sum(nil)); id != v.want {
			return n, fmt.Errorf("the content sent as %s was damaged or cut short on the way: its id is %s", v.want, id)
		}
	}
	return n, err
}

func copyFrom(r io.Reader) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	}
}

// CheckID returns an error unless id is shaped like a content id, and so is safe as a file name.
func CheckID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("%.70q is not a content id (64 lower-case hex digits)", id)
	}
	return nil
}

func (c *Cache) entryPath(id string) string { return filepath.Join(c.dir, id+entrySuffix) }

// open maps an entry and checks it. Until the mapping is closed, a lock keeps trim away.
func (c *Cache) open(id string) (*mapping, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	path := c.entryPath(id)
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the data cache lacks an entry; run the job again to rebuild it: %w", err)
	}
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // if it is removed, the mapping still lasts
	m, err := mapFile(f)
	if err != nil {
		return nil, fmt.Errorf("cannot map %s: %w", path, err)
	}
	if sum := sumText(xxh3.Hash128(m.bytes)); sum != c.note(id+sumSuffix) {
		if slow := sha256.Sum256(m.bytes); hex.EncodeToString(slow[:]) != id {
			_ = m.close()
			return nil, fmt.Errorf("cache entry %s is damaged: run the job again to rebuild it", path)
		}
		c.setNote(id+sumSuffix, sum)
	}
	touch(path)
	return m, nil
}

// store makes an entry of what write writes.
func (c *Cache) store(durably bool, write func(io.Writer) error) (string, error) {
	f, err := c.createPartial()
	if err != nil {
		return "", err
	}
	defer func() { _, _ = f.Close(), os.Remove(f.Name()) }()

	slow, fast := sha256.New(), xxh3.New()
	if err := writeBehind(io.MultiWriter(cacheWriter{f}, slow, fast), write); err != nil {
		return "", err
	}
	id := hex.EncodeToString(slow.Sum(nil))
	if durably {
		err = f.Sync() // unlike what is added from this machine's files, this may be the only copy
	}
	if err = errors.Join(err, f.Close()); err == nil {
		c.setNote(id+sumSuffix, sumText(fast.Sum128()))
		err = os.Rename(f.Name(), c.entryPath(id))
	}
	if err != nil {
		return "", cacheError(err)
	}
	c.trim()
	return id, nil
}

func (c *Cache) createPartial() (*os.File, error) {
	_ = os.MkdirAll(c.dir, 0o700) // a user may have deleted it
	f, err := os.CreateTemp(c.dir, "*"+partialSuffix)
	if err != nil {
		return nil, cacheError(err)
	}
	return f, nil
}

// cacheWriter tells a full disk from a failure of whatever feeds it.
type cacheWriter struct{ file *os.File }

func (w cacheWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		err = cacheError(err)
	}
	return n, err
}

// note returns what setNote wrote. Notes only save time: one that is absent or torn fails its reader's check.
func (c *Cache) note(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

func (c *Cache) setNote(name, text string) {
	_ = os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600)
}

func sumText(sum xxh3.Uint128) string { return fmt.Sprintf("%x", sum.Bytes()) }

// touch records a use, for trim.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }
