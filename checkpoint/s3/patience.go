package s3

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/lockstep/lockstep/checkpoint"
)

const (
	// longestBackoff replaces the SDK's 20 s. Whoever stores a checkpoint keeps trying in any case.
	longestBackoff = 500 * time.Millisecond
	abortTimeout   = 2 * time.Second
	// abandonedAfter is far longer than a live coordinator takes over one upload.
	abandonedAfter = 24 * time.Hour
)

// longestSilence is how long a request may go with no byte sent or received. The SDK would wait for ever.
var longestSilence = 30 * time.Second

// withPatience bounds how long the client waits for a server that is down or frozen.
func withPatience(o *sdk.Options) {
	o.Logger = logging.Nop{}
	o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, longestBackoff)
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("FinishAborts", finishAborts), middleware.After)
	})
	silence := longestSilence
	o.HTTPClient = o.HTTPClient.(*awshttp.BuildableClient).WithTransportOptions(func(t *http.Transport) {
		dial := t.DialContext
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, silence}, nil
		}
		t.IdleConnTimeout = silence / 2
	}).Freeze() // The SDK would replace the dialer of a client that can still be built on.
}

// watchedConn fails once nothing has moved either way for a while.
// The SDK's read timeout does not see writes, so it would end a slow upload.
type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) Read(p []byte) (int, error)  { return c.watch(c.Conn.Read, p) }
func (c watchedConn) Write(p []byte) (int, error) { return c.watch(c.Conn.Write, p) }

func (c watchedConn) watch(move func([]byte) (int, error), p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	n, err := move(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = silenceError(c.silence)
	}
	return n, err
}

type silenceError time.Duration

func (e silenceError) Error() string {
	return fmt.Sprint("the server has been silent for ", time.Duration(e))
}

// RetryableError keeps the SDK from waiting as long twice more.
func (silenceError) RetryableError() bool { return false }

// finishAborts lets an upload that was cancelled remove its parts. The SDK tries that under the cancelled context.
func finishAborts(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	if _, aborts := in.Parameters.(*sdk.AbortMultipartUploadInput); aborts {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
	}
	return next.HandleInitialize(ctx, in)
}

// abortAbandoned removes the parts of checkpoints that a crash or an outage cut short, which S3 would keep, unlisted.
// It is only tidying, so credentials that may not do it will serve.
func abortAbandoned(ctx context.Context, client *sdk.Client, bucket, folder string) {
	found, err := client.ListMultipartUploads(ctx, &sdk.ListMultipartUploadsInput{Bucket: &bucket, Prefix: &folder})
	if err != nil {
		return
	}
	for _, upload := range found.Uploads {
		_, _, ours := checkpoint.ParseKey(aws.ToString(upload.Key))
		if ours && ctx.Err() == nil && upload.Initiated != nil && time.Since(*upload.Initiated) > abandonedAfter {
			_, _ = client.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{Bucket: &bucket, Key: upload.Key, UploadId: upload.UploadId})
		}
	}
}
