// Package s3 lets checkpoint.OpenStore open s3://BUCKET/FOLDER, on Amazon S3 or a server that speaks its protocol.
// Import it for that effect. It is a package of its own so that only a program that needs the AWS SDK links it.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/lockstep/lockstep/checkpoint"
)

// anyRegion is what a server with no regions expects in a signature.
const anyRegion = "us-east-1"

func init() { checkpoint.RegisterBucket(s3blob.Scheme, open) }

func open(ctx context.Context, address *url.URL) (*blob.Bucket, error) {
	if address.Host == "" || address.Port() != "" {
		return nil, errors.New("write s3://BUCKET/FOLDER, and after it ?endpoint=https://HOST:PORT for a server other than Amazon's")
	}
	query := address.Query()
	// s3blob ignores the path, and takes a folder only as this parameter.
	folder := strings.Trim(strings.Trim(address.Path, "/")+"/"+query.Get("prefix"), "/")
	if folder != "" {
		folder += "/"
	}
	query.Del("prefix")

	options, encryption, err := configure(ctx, address.Host, query)
	if err != nil {
		return nil, err
	}
	client := sdk.New(options, withPatience)
	bucket, err := s3blob.OpenBucket(ctx, client, address.Host, &encryption)
	if err != nil {
		return nil, err
	}
	bucket = blob.PrefixedBucket(bucket, folder)

	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := check(ctx, options.Credentials, bucket); err != nil {
		server := cmp.Or(aws.ToString(options.BaseEndpoint), "Amazon S3, "+options.Region)
		return nil, errors.Join(fmt.Errorf("s3://%s/%s at %s: %w", address.Host, folder, server, err), bucket.Close())
	}
	abortAbandoned(ctx, client, address.Host, folder)
	return bucket, nil
}

// configure returns what the URL's parameters and the SDK's variables and files ask for.
func configure(ctx context.Context, name string, query url.Values) (options sdk.Options, _ s3blob.Options, _ error) {
	// s3blob would send the requests for credentials to this endpoint too.
	endpoint := query.Get("endpoint")
	query.Del("endpoint")
	var opener s3blob.URLOpener
	bucket, err := opener.OpenBucketURL(ctx, &url.URL{Host: name, RawQuery: query.Encode()})
	if err != nil {
		// The outer error quotes the URL, where a misplaced secret would be.
		return options, opener.Options, fmt.Errorf("%w: check the URL's parameters; %s", cmp.Or(errors.Unwrap(err), err), whereKeysGo)
	}
	defer func() { _ = bucket.Close() }()
	var client *sdk.Client
	bucket.As(&client)
	options = client.Options()

	if endpoint = cmp.Or(endpoint, aws.ToString(options.BaseEndpoint)); endpoint == "" {
		if options.Region == "" {
			err = errors.New("the bucket's region is not known: set AWS_REGION, or add ?region=REGION to the URL")
		}
		return options, opener.Options, err
	}
	server, err := url.Parse(endpoint)
	if err != nil || server.Host == "" || strings.Contains(endpoint, "@") || server.Scheme != "http" && server.Scheme != "https" {
		return options, opener.Options, errors.New("write the endpoint as https://HOST:PORT or http://HOST:PORT; " + whereKeysGo)
	}
	options.BaseEndpoint, options.Region = &endpoint, cmp.Or(options.Region, anyRegion)
	// Other servers seldom have a host name for each bucket.
	if !query.Has("use_path_style") && !query.Has("s3ForcePathStyle") {
		options.UsePathStyle = true
	}
	// Nor do they all know the SDK's trailing checksums. TLS or the signature guards each request without them.
	if !query.Has("request_checksum_calculation") {
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		opener.Options.RequestChecksumCalculation = options.RequestChecksumCalculation
	}
	return options, opener.Options, nil
}
