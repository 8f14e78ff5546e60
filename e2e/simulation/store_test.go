package simulation

import (
	"context"
	"errors"
	"net/url"
	"path"

	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"

	"github.com/lockstep/lockstep/checkpoint"
	kept "github.com/lockstep/lockstep/internal/history"
)

const storeScheme = "faulty"

func init() { blob.DefaultURLMux().RegisterBucket(storeScheme, storeOpener{}) }

// storeOpener opens the faultyStore that its context carries.
type storeOpener struct{}

func (storeOpener) OpenBucketURL(ctx context.Context, _ *url.URL) (*blob.Bucket, error) {
	return blob.NewBucket(ctx.Value(storeOpener{}).(*faultyStore)), nil
}

var errStoreDown = errors.New("no space left on device")

// faultyStore is a mem:// bucket that can be made to fail. It has only the methods that checkpoint.Store uses.
type faultyStore struct {
	driver.Bucket
	files *blob.Bucket
	// down fails everything, and hung holds up the writing of checkpoints.
	down, hung outage
}

// fails does not count a history, which is written all the time, as proof that the outage struck.
func (s *faultyStore) fails(key string) bool {
	if path.Base(key) == kept.FileName {
		return s.down.active.Load() > 0
	}
	return s.down.holds()
}

func (s *faultyStore) ErrorCode(err error) gcerrors.ErrorCode { return gcerrors.Code(err) }

func (s *faultyStore) Close() error { return s.files.Close() }

func (s *faultyStore) NewTypedWriter(ctx context.Context, key, contentType string, _ *driver.WriterOptions) (driver.Writer, error) {
	if s.fails(key) {
		return nil, errStoreDown
	}
	for _, _, ok := checkpoint.ParseKey(key); ok && s.hung.holds() && sleep(ctx, pollEvery); {
	}
	return s.files.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType})
}

func (s *faultyStore) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	if s.fails(key) {
		return nil, errStoreDown
	}
	r, err := s.files.NewRangeReader(ctx, key, offset, length, nil)
	return storeReader{r}, err
}

type storeReader struct{ *blob.Reader }

func (r storeReader) Attributes() *driver.ReaderAttributes {
	return &driver.ReaderAttributes{Size: r.Size()}
}

func (s *faultyStore) ListPaged(ctx context.Context, options *driver.ListOptions) (*driver.ListPage, error) {
	objects, _, err := s.files.ListPage(ctx, blob.FirstPageToken, 1000, &blob.ListOptions{Prefix: options.Prefix})
	page := &driver.ListPage{}
	for _, object := range objects {
		page.Objects = append(page.Objects, &driver.ListObject{Key: object.Key})
	}
	return page, err
}

func (s *faultyStore) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	if s.fails(key) {
		return errStoreDown
	}
	return s.files.Delete(ctx, key)
}
