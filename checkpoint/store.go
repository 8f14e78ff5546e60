package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/memblob" // registers mem://
	"gocloud.dev/gcerrors"

	"github.com/lockstep/lockstep/internal/ctxio"
)

// A bucket takes a large file in parts. S3 allows 10,000, which makes 78 GiB,
// and its SDK holds about three more in memory than it is sending.
const (
	partSize    = 8 << 20
	partsAtOnce = 3
)

var openers = map[string]func(context.Context, *url.URL) (*blob.Bucket, error){}

// RegisterBucket gives OpenStore its way to open the URLs of a scheme. Call it from an init function.
// Package s3 registers s3://. Any other scheme goes to the gocloud.dev/blob driver that is linked in for it.
func RegisterBucket(scheme string, open func(context.Context, *url.URL) (*blob.Bucket, error)) {
	openers[scheme] = open
}

// Store keeps files by key, in a folder or a blob bucket. A key is a file name,
// or a folder's name, a slash and a file name. A Store is safe for concurrent use.
type Store struct {
	bucket *blob.Bucket
	folder string // empty unless the bucket is a folder of this machine
}

// OpenStore opens a folder, which it makes if need be, or the URL of a bucket.
// It removes the partial files of a writer that was killed.
func OpenStore(ctx context.Context, folderOrURL string) (*Store, error) {
	store, err := openStore(ctx, folderOrURL)
	if err != nil {
		return nil, fmt.Errorf("cannot open the checkpoint store: %w", err)
	}
	return store, nil
}

func openStore(ctx context.Context, place string) (*Store, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(place), ":")
	if strings.HasPrefix(rest, "//") || rest != "" && openers[strings.ToLower(scheme)] != nil {
		address, err := url.Parse(scheme + ":" + rest)
		// Neither the URL nor the parser's error is repeated, since it may hold a secret.
		if path, _, _ := strings.Cut(rest, "?"); err != nil || address.Scheme != fileblob.Scheme && strings.Contains(path, "@") {
			return nil, errors.New("write its URL as s3://BUCKET/FOLDER, with no keys in it: they go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		if address.Scheme != fileblob.Scheme {
			bucket, err := openBucket(ctx, address)
			return &Store{bucket: bucket}, err
		}
		place = address.Host + address.Path
	}
	folder, err := filepath.Abs(place)
	if err == nil {
		err = makeFolder(folder)
	}
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder) // fileblob lists nothing behind a link
	}
	if err != nil {
		return nil, err
	}
	removePartials(folder)
	bucket, err := fileblob.OpenBucket(folder, nil)
	return &Store{bucket: bucket, folder: folder}, err
}

func openBucket(ctx context.Context, address *url.URL) (*blob.Bucket, error) {
	if open := openers[address.Scheme]; open != nil {
		return open(ctx, address)
	}
	if !blob.DefaultURLMux().ValidBucketScheme(address.Scheme) {
		return nil, fmt.Errorf("%s:// is not a kind of store: give a folder, or s3://BUCKET/FOLDER?endpoint=https://HOST:PORT", address.Scheme)
	}
	return blob.DefaultURLMux().OpenBucketURL(ctx, address)
}

// Put stores the content of r under key, durably. Even if it fails or is cut
// short, the key holds its old content or the new, never a mixture.
func (s *Store) Put(ctx context.Context, key string, r io.Reader) error {
	if !fs.ValidPath(key) || key == "." || strings.Count(key, "/") > 1 {
		return fmt.Errorf("%q is not a checkpoint key: use NAME or FOLDER/NAME", key)
	}
	r = ctxio.Reader(ctx, r)
	if s.folder != "" {
		// fileblob's own writer never syncs.
		return WriteFile(filepath.Join(s.folder, key), r)
	}
	// Closing a writer publishes what it has, unless its context is cancelled first.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w, err := s.bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: partSize, MaxConcurrency: partsAtOnce})
	if err != nil {
		return err
	}
	if _, err = io.Copy(w, r); err != nil {
		cancel()
	}
	if err = cmp.Or(err, w.Close()); err != nil {
		return fmt.Errorf("cannot write %s: %w", key, err)
	}
	return nil
}

// Open returns the content under key and its size. The error for an absent key is an fs.ErrNotExist.
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, int64, error) {
	r, err := s.bucket.NewReader(ctx, key, nil)
	if isAbsent(err) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read %s: %w", filepath.Join(s.folder, key), err)
	}
	return r, r.Size(), nil
}

// isAbsent tells a missing key from a lost bucket or a proxy's 404, to which s3blob gives the same code.
func isAbsent(err error) bool {
	if errors.As(err, new(interface{ HTTPStatusCode() int })) {
		var refusal interface{ ErrorCode() string }
		return errors.As(err, &refusal) && refusal.ErrorCode() == "NoSuchKey"
	}
	return gcerrors.Code(err) == gcerrors.NotFound
}

// List returns the keys that begin with prefix, in order.
func (s *Store) List(ctx context.Context, prefix string) ([]string, error) {
	var keys []string
	for objects := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return keys, nil
		}
		if err != nil {
			return nil, fmt.Errorf("cannot list checkpoints: %w", err)
		}
		if !partialName.MatchString(object.Key) {
			keys = append(keys, object.Key)
		}
	}
}

// Delete removes key, if it exists.
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := s.bucket.Delete(ctx, key); err != nil && gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	if sub, _, nested := strings.Cut(key, "/"); nested && s.folder != "" && filepath.IsLocal(sub) {
		_ = syscall.Rmdir(filepath.Join(s.folder, sub)) // only if it is now empty
	}
	return nil
}

// Close releases the store.
func (s *Store) Close() error { return s.bucket.Close() }
