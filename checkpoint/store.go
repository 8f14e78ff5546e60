package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/memblob" // registers mem://
	"gocloud.dev/gcerrors"

	"github.com/lockstep/lockstep/internal/ctxio"
)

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
	if strings.Contains(place, "://") {
		address, err := url.Parse(place)
		if err != nil {
			return nil, err
		}
		if address.Scheme != fileblob.Scheme {
			bucket, err := blob.OpenBucket(ctx, place)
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
	w, err := s.bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: "application/octet-stream"})
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, r); err != nil {
		cancel()
		_ = w.Close()
		return fmt.Errorf("cannot write %s: %w", key, err)
	}
	return w.Close()
}

// Open returns the content under key and its size. The error for an absent key is an fs.ErrNotExist.
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, int64, error) {
	r, err := s.bucket.NewReader(ctx, key, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read %s: %w", filepath.Join(s.folder, key), err)
	}
	return r, r.Size(), nil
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
	if err := s.bucket.Delete(ctx, key); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

// Close releases the store.
func (s *Store) Close() error { return s.bucket.Close() }
