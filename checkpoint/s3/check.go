package s3

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"gocloud.dev/blob"
)

const (
	checkTimeout = 10 * time.Second
	whereKeysGo  = "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)

// check does all that a coordinator will do, on a file of its own, so that no mistake waits for the first checkpoint.
func check(ctx context.Context, keys aws.CredentialsProvider, bucket *blob.Bucket) error {
	if keys != nil {
		if _, err := keys.Retrieve(ctx); err != nil {
			return fmt.Errorf("no credentials were found: give this machine a role, or else %s (%w)", whereKeysGo, err)
		}
	}
	key := "_check-" + rand.Text()
	if _, _, err := bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: key}); err != nil {
		return explain("list", err)
	}
	if err := bucket.WriteAll(ctx, key, []byte(key), &blob.WriterOptions{ContentType: "text/plain"}); err != nil {
		return explain("write", err)
	}
	content, unread := bucket.ReadAll(ctx, key)
	undeleted := bucket.Delete(ctx, key)
	switch {
	case unread != nil:
		return explain("read", unread)
	case string(content) != key:
		return errors.New("a file came back changed: add ?request_checksum_calculation=when_required to the URL, and check any proxy")
	case undeleted != nil:
		return explain("delete", undeleted)
	}
	return nil
}

// explain puts the likely cure before the SDK's account of a failure.
func explain(action string, err error) error {
	cure := "check the endpoint, its scheme, and that an S3 server runs there"
	var refusal smithy.APIError
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		cure = "the server's certificate is not trusted; check the endpoint's host name, and name its CA's file in AWS_CA_BUNDLE"
	case errors.Is(err, http.ErrSchemeMismatch):
		cure = "the server does not use TLS; write the endpoint with http://"
	case errors.Is(err, context.DeadlineExceeded):
		cure = fmt.Sprintf("no answer within %v; %s", checkTimeout, cure)
	case errors.As(err, &refusal):
		switch refusal.ErrorCode() {
		case "NoSuchBucket", "InvalidBucketName":
			cure = "there is no such bucket; check its name, or create it"
		case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "ExpiredToken":
			cure = "the credentials are refused; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
		case "AccessDenied", "Forbidden":
			cure = "access is denied; allow these credentials s3:ListBucket, GetObject, PutObject and DeleteObject"
		case "PermanentRedirect", "AuthorizationHeaderMalformed":
			cure = "the bucket is in another region; set AWS_REGION, or add ?region=REGION to the URL"
		case "RequestTimeTooSkewed":
			cure = "this machine's clock is far from the server's; set it"
		}
	}
	return fmt.Errorf("cannot %s: %s (%w)", action, cure, err)
}
