//go:build services

package services

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// identity is the files of a certificate for 127.0.0.1 that is its own CA, under the names that MinIO looks for.
type identity struct{ dir, cert, key string }

func newIdentity(t *testing.T) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: list(rand.Text())}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return filepath.Join(dir, name)
	}
	return identity{
		dir:  dir,
		cert: write("public.crt", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		key:  write("private.key", "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
	}
}

const bucket = "training"

// minio is a server on loopback, with one bucket.
type minio struct {
	*harness.Process
	t             *testing.T
	dir, certs    string
	address, site string
}

// newMinIO uses TLS if it is given an identity.
func newMinIO(t *testing.T, id *identity) *minio {
	m := &minio{t: t, dir: t.TempDir(), certs: t.TempDir(), address: freeAddress()}
	if m.site = "http://" + m.address; id != nil {
		m.certs, m.site = id.dir, "https://"+m.address
	}
	harness.Check(t, os.Mkdir(filepath.Join(m.dir, bucket), 0o700))
	m.start()
	return m
}

func (m *minio) start() {
	m.Process = harness.Shell{T: m.t}.With(
		"HOME="+m.certs, "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secret,
		"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
	).Start("minio", "server", m.dir, "--address", m.address, "--certs-dir", m.certs)
	m.Logs("API: ", 1)
}

// store returns the URL of a folder in the bucket.
func (m *minio) store(folder string) string {
	return "s3://" + bucket + "/" + folder + "?endpoint=" + m.site
}

// client looks at the server with none of Lockstep's code.
func (m *minio) client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &m.site, Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secret, ""),
	})
}

func (m *minio) keys() (keys []string) {
	for _, object := range must(m.client().ListObjectsV2(m.t.Context(), &s3.ListObjectsV2Input{Bucket: aws.String(bucket)})).Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

// etcd is a real server in this process, on loopback.
type etcd struct {
	*embed.Etcd
	address, site string
	// id is its own, if it uses TLS.
	id identity
}

type etcdOption func(*etcd, *embed.Config)

func newEtcd(t *testing.T, options ...etcdOption) *etcd {
	e := &etcd{address: freeAddress()}
	config := embed.NewConfig()
	config.Dir, config.ListenPeerUrls, config.ZapLoggerBuilder = t.TempDir(), nil, embed.NewZapLoggerBuilder(zap.NewNop())
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: e.address}}
	for _, option := range options {
		option(e, config)
	}
	config.AdvertiseClientUrls = config.ListenClientUrls
	e.Etcd, e.site = must(embed.StartEtcd(config)), config.ListenClientUrls[0].String()
	t.Cleanup(e.Close)
	<-e.Server.ReadyNotify()
	return e
}

// withTLS also demands a certificate of each client, if it is given one.
func withTLS(server identity, client *identity) etcdOption {
	return func(e *etcd, config *embed.Config) {
		e.id, config.ListenClientUrls[0].Scheme = server, "https"
		config.ClientTLSInfo = transport.TLSInfo{CertFile: server.cert, KeyFile: server.key}
		if client != nil {
			config.ClientTLSInfo.TrustedCAFile, config.ClientTLSInfo.ClientCertAuth = client.cert, true
		}
	}
}

// addUsers turns authentication on. The user lockstep has only Lockstep's keys, reader may only read them, and other has others.
func (e *etcd) addUsers(t *testing.T) {
	admin, ctx := v3client.New(e.Server), t.Context()
	defer func() { _ = admin.Close() }()
	for user, grant := range map[string]struct {
		prefix string
		rights clientv3.PermissionType
	}{
		"root":     {"/", clientv3.PermissionType(clientv3.PermReadWrite)},
		"lockstep": {"/lockstep/", clientv3.PermissionType(clientv3.PermReadWrite)},
		"reader":   {"/lockstep/", clientv3.PermissionType(clientv3.PermRead)},
		"other":    {"/other/", clientv3.PermissionType(clientv3.PermReadWrite)},
	} {
		must(admin.UserAdd(ctx, user, secret))
		must(admin.RoleAdd(ctx, user))
		must(admin.RoleGrantPermission(ctx, user, grant.prefix, clientv3.GetPrefixRangeEnd(grant.prefix), grant.rights))
		must(admin.UserGrantRole(ctx, user, user))
	}
	must(admin.AuthEnable(ctx))
}

// login is the variables of a coordinator that may use an etcd with TLS and users.
func (e *etcd) login() []string {
	return list("LOCKSTEP_ETCD="+e.site, "LOCKSTEP_ETCD_CA="+e.id.cert, "LOCKSTEP_ETCD_USER=lockstep", "LOCKSTEP_ETCD_PASSWORD="+secret)
}
