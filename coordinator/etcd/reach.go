package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/net/http2"
)

// reachAny returns nil once a node answers, and otherwise why none does.
// etcd's client cannot say: it waits for a good connection, and reports only that its time ran out.
func reachAny(ctx context.Context, urls []string, config *tls.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(urls))
	for _, url := range urls {
		go func() { results <- reach(ctx, url, config) }()
	}
	var clearest error
	for range urls {
		err := <-results
		if err == nil {
			return nil
		}
		if !errors.As(clearest, new(refusal)) {
			clearest = err
		}
	}
	return clearest
}

func reach(ctx context.Context, url string, config *tls.Config) error {
	_, address, _ := strings.Cut(url, "://")
	err := greet(ctx, address, config)
	var failure *net.OpError
	switch {
	case err == nil:
		return nil
	case isUntrusted(err):
		return refusalf("etcd at %s is not trusted: give --etcd-ca the CA that signed its certificate, and --etcd a host that the certificate names (%w)", url, err)
	case errors.As(err, &failure) && failure.Op == "remote error":
		return refusalf("etcd at %s refuses this client: give --etcd-cert and --etcd-key a certificate that it trusts (%w)", url, err)
	// etcd just hangs up on the wrong scheme, as a proxy does while etcd is down. So try the other.
	case config != nil && greet(ctx, address, nil) == nil:
		return refusalf("etcd at %s does not use TLS: write --etcd http://%[1]s, with no --etcd-ca or --etcd-cert", address)
	case config == nil && isUntrusted(greet(ctx, address, &tls.Config{RootCAs: x509.NewCertPool()})):
		return refusalf("etcd at %s uses TLS: write --etcd https://%[1]s, and give --etcd-ca", address)
	}
	return fmt.Errorf("etcd at %s does not answer: %w", url, err)
}

func isUntrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }

// greet opens a connection as gRPC would, in the clear if config is nil, and sends no secret on it.
func greet(ctx context.Context, address string, config *tls.Config) error {
	dial := new(net.Dialer).DialContext
	if config != nil {
		config = config.Clone()
		config.NextProtos = []string{"h2"}
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// If the write fails, the read says why: in TLS 1.3 a client is refused after its handshake.
	_, _ = io.WriteString(conn, http2.ClientPreface)
	_ = http2.NewFramer(conn, nil).WriteSettings()
	frame, err := http2.ReadFrameHeader(conn)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if frame.Type != http2.FrameSettings {
		return errors.New("something else listens there")
	}
	return nil
}
