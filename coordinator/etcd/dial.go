package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const defaultPort = "2379"

// Config is the way into an outside etcd cluster.
type Config struct {
	// URLs are all http:// or all https://.
	URLs []string
	// CA, Cert and Key name PEM files. With no CA, the system's are trusted.
	// Cert and Key are read for each connection, so they can be renewed in place.
	CA, Cert, Key string

	User, Password string
}

// refusal is an error that only another Config can cure.
type refusal struct{ error }

func refusalf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Dial uses an outside etcd cluster. It fails if the cluster shows config to be wrong.
// One that is merely down is left for Campaign to wait for.
func Dial(ctx context.Context, config Config) (*Ledger, error) {
	urls, secure, err := config.endpoints()
	if err != nil {
		return nil, err
	}
	if (config.User == "") != (config.Password == "") {
		return nil, errors.New("etcd needs both a user and a password, or neither: give --etcd-user, and LOCKSTEP_ETCD_PASSWORD or --etcd-password-file")
	}
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	l := &Ledger{outside: &clientv3.Config{
		Endpoints: urls, Username: config.User, Password: config.Password,
		Logger:      zap.NewNop(),
		DialTimeout: requestTimeout,
		// The least that gRPC allows. Without pings, a frozen node keeps its share of the requests for ever.
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 2 * time.Second,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: requestTimeout})},
	}}
	if secure {
		if l.outside.TLS, err = config.tls(); err != nil {
			return nil, err
		}
	}
	if err := l.connect(ctx); errors.As(err, new(refusal)) {
		return nil, err
	}
	return l, nil
}

// endpoints returns the URLs in full. etcd's client would take the first one's
// scheme for all, and send a password in the clear beside an unused CA.
func (c Config) endpoints() (urls []string, secure bool, _ error) {
	var scheme string
	if c.CA+c.Cert+c.Key != "" {
		scheme = "https"
	}
	for _, given := range c.URLs {
		if given = strings.TrimSpace(given); !strings.Contains(given, "://") {
			given = cmp.Or(scheme, "http") + "://" + given
		}
		// The URL is not repeated, since it may hold a password.
		address, err := url.Parse(given)
		if err != nil || address.Hostname() == "" || strings.Contains(given, "@") || address.Scheme != "http" && address.Scheme != "https" {
			return nil, false, errors.New("write each --etcd URL as https://HOST:PORT or http://HOST:PORT; a user goes in --etcd-user, and its password in LOCKSTEP_ETCD_PASSWORD")
		}
		if scheme = cmp.Or(scheme, address.Scheme); address.Scheme != scheme {
			return nil, false, errors.New("the --etcd URLs must be all http:// or all https://, and https:// with --etcd-ca or --etcd-cert")
		}
		urls = append(urls, scheme+"://"+net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), defaultPort)))
	}
	return urls, scheme == "https", nil
}

func (c Config) tls() (*tls.Config, error) {
	config := &tls.Config{}
	if c.CA != "" {
		text, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("cannot read --etcd-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate: give --etcd-ca the PEM file of the CA that signed etcd's", c.CA)
		}
	}
	if c.Cert+c.Key == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("--etcd-cert and --etcd-key must name the PEM files of a certificate and its key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

// connect makes the client, once the cluster has let it in and allowed it every key under the prefix.
func (l *Ledger) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := reachAny(ctx, l.outside.Endpoints, l.outside.TLS); err != nil {
		return err
	}
	client, err := clientv3.New(*l.outside)
	if err == nil {
		// etcd checks the rights for both branches. No key was created before revision 0, so nothing is written.
		never := clientv3.Compare(clientv3.CreateRevision(prefix), "<", 0)
		_, err = client.Txn(ctx).If(never).
			Then(clientv3.OpPut(prefix, "")).
			Else(clientv3.OpGet(prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Commit()
		if err == nil {
			l.client = client
			return nil
		}
		_ = client.Close()
	}
	cluster := strings.Join(l.outside.Endpoints, ",")
	switch {
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return refusalf("etcd at %s refuses the user %q or its password: check --etcd-user, and LOCKSTEP_ETCD_PASSWORD or --etcd-password-file", cluster, l.outside.Username)
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return refusalf("etcd at %s wants a user: give --etcd-user, and LOCKSTEP_ETCD_PASSWORD or --etcd-password-file", cluster)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return refusalf("etcd at %s denies this user Lockstep's keys: run `etcdctl role grant-permission ROLE --prefix readwrite %s` for a role of the user's", cluster, prefix)
	}
	return fmt.Errorf("etcd at %s is not ready: %w", cluster, err)
}
