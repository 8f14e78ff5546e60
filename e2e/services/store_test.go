//go:build services

package services

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// inParts is a size that is uploaded in four parts.
const inParts = 25 << 20

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func wantContent(t *testing.T, store *checkpoint.Store, key string, want io.Reader) {
	t.Helper()
	r, size, err := store.Open(t.Context(), key)
	harness.Check(t, err)
	got := must(io.ReadAll(r))
	harness.Check(t, r.Close())
	if !bytes.Equal(got, must(io.ReadAll(want))) || size != int64(len(got)) {
		t.Errorf("%s has other content, of %d bytes, and says that it has %d", key, len(got), size)
	}
}

type readFunc func() error

func (f readFunc) Read([]byte) (int, error) { return 0, f() }

func TestStoreOnMinIO(t *testing.T) {
	t.Parallel()
	m, ctx := newMinIO(t, nil), t.Context()
	open := func(url string) *checkpoint.Store {
		store, err := checkpoint.OpenStore(ctx, url)
		harness.Check(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return store
	}

	// A path is a folder, however it is spelled, and opening it leaves nothing behind.
	harness.Check(t, open(m.store("team/a")).Put(ctx, "job/1", noise(0)))
	for _, url := range list(m.store("team/a/"), m.store("")+"&prefix=team/a", " S3"+m.store("team")[2:]+"&prefix=a/ ") {
		if keys := must(open(url).List(ctx, "")); !slices.Equal(keys, list("job/1")) {
			t.Errorf("%s lists %v", url, keys)
		}
	}
	if keys := m.keys(); !slices.Equal(keys, list("team/a/job/1")) {
		t.Errorf("the bucket holds %v", keys)
	}

	store := open(m.store(""))
	harness.Check(t, errors.Join(store.Delete(ctx, "team/a/job/1"), store.Delete(ctx, "team/a/job/1")))
	if _, _, err := store.Open(ctx, "team/a/job/1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a deleted key gives %v", err)
	}

	for _, store := range []*checkpoint.Store{store, open(m.store("") + "&request_checksum_calculation=when_supported")} {
		for _, size := range []int64{1, 16 << 20, inParts} {
			harness.Check(t, store.Put(ctx, "big", noise(size)))
			wantContent(t, store, "big", noise(size))
		}
	}

	// An upload that is cut short changes nothing, and leaves no parts.
	uploads := func() int {
		return len(must(m.client().ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: aws.String(bucket), Prefix: aws.String("big")})).Uploads)
	}
	harness.Check(t, store.Put(ctx, "big", strings.NewReader("old")))
	for _, cut := range []int64{0, 1000, inParts} {
		cancelled, cancel := context.WithCancel(ctx)
		underWay := readFunc(func() error {
			if cut == inParts && uploads() != 1 {
				t.Error("no upload in parts is under way")
			}
			return io.EOF
		})
		if err := store.Put(ctx, "big", io.MultiReader(noise(cut), underWay, iotest.ErrReader(io.ErrUnexpectedEOF))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a reader that fails at %d gives %v", cut, err)
		}
		if err := store.Put(cancelled, "big", io.MultiReader(noise(cut), underWay, readFunc(func() error { cancel(); return nil }))); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling at %d gives %v", cut, err)
		}
		wantContent(t, store, "big", strings.NewReader("old"))
		if n := uploads(); n != 0 {
			t.Errorf("%d uploads are left after a cut at %d", n, cut)
		}
	}

	// A page holds 1,000 keys.
	keys := []string{}
	for i := range 1001 {
		keys = append(keys, fmt.Sprintf("many/%04d", i))
	}
	each := func(do func(key string) error) {
		var group sync.WaitGroup
		for some := range slices.Chunk(keys, 128) {
			group.Go(func() {
				for _, key := range some {
					if err := do(key); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
	}
	each(func(key string) error { return store.Put(ctx, key, noise(1)) })
	if got := must(store.List(ctx, "many/")); !slices.Equal(got, keys) {
		t.Errorf("%d keys are listed of %d", len(got), len(keys))
	}

	// A lost bucket is an outage. Taken for a missing file, it would cost a job its checkpoints.
	lost := &s3.CreateBucketInput{Bucket: aws.String("lost")}
	must(m.client().CreateBucket(ctx, lost))
	store = open("s3://lost?endpoint=" + m.site)
	must(m.client().DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: lost.Bucket}))
	if _, _, err := store.Open(ctx, "a"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a key of a lost bucket gives %v", err)
	}
}

func TestAWrongStoreIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	m, ca := newMinIO(t, &id), "AWS_CA_BUNDLE="+id.cert
	website := httptest.NewServer(http.NotFoundHandler())
	defer website.Close()
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = silent.Close() }()

	good := "LOCKSTEP_STORE=" + m.store("a")
	at := func(endpoint string) []string { return list("LOCKSTEP_STORE=s3://" + bucket + "?endpoint=" + endpoint) }
	url := func(start string) []string { return list("LOCKSTEP_STORE=" + start + "?endpoint=" + m.site) }
	newCluster(t, 1).serve(0, good, ca).Logs("leading", 1)
	newCluster(t, 1).serve(0, "LOCKSTEP_STORE=s3://"+bucket, "AWS_ENDPOINT_URL="+m.site, ca).Logs("leading", 1)
	wantRefused(t, map[string]mistake{
		"bucket":           {url("s3://trainign"), list("s3://trainign/", "no such bucket", "create it")},
		"access key":       {list(good, "AWS_ACCESS_KEY_ID=nobody"), list("credentials are refused", "AWS_ACCESS_KEY_ID")},
		"secret key":       {list(good, "AWS_SECRET_ACCESS_KEY="+secret+"!"), list("credentials are refused", "AWS_SECRET_ACCESS_KEY")},
		"rights":           {list(good + "&anonymous=true"), list("access is denied", "s3:ListBucket")},
		"CA":               {list(good, "AWS_CA_BUNDLE="+newIdentity(t).cert), list("not trusted", "AWS_CA_BUNDLE")},
		"http for https":   {at("http://" + m.address), list("its scheme")},
		"https for http":   {at("https://" + website.Listener.Addr().String()), list("does not use TLS")},
		"closed port":      {at("http://" + freeAddress()), list("check the endpoint", "connection refused")},
		"silent port":      {at("http://" + silent.Addr().String()), list("no answer within 10s")},
		"web site":         {at(website.URL), list("an S3 server runs there")},
		"no scheme":        {at(m.address), list("https://HOST:PORT")},
		"keys in endpoint": {at("https://key:" + secret + "@" + m.address), list("AWS_SECRET_ACCESS_KEY")},
		"keys in URL":      {url("s3://key:" + secret + "/x@" + bucket), list("AWS_SECRET_ACCESS_KEY")},
		"keys in query":    {list(good + "&secret_key=" + secret), list(`"secret_key"`, "AWS_SECRET_ACCESS_KEY")},
		"server as bucket": {url("s3://" + m.address + "/" + bucket), list("s3://BUCKET/FOLDER")},
		"one slash":        {url("s3:/" + bucket), list("s3://BUCKET/FOLDER")},
		"web address":      {url(m.site + "/" + bucket), list("not a kind of store")},
	}, ca)
}
