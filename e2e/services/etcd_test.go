//go:build services

package services

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"google.golang.org/grpc/metadata"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// It runs before the others start, whose servers could starve a lease of 3 s on a small machine.
func TestALeaderAndAStandbyOutliveTheirEtcdTokens(t *testing.T) {
	// A simple token lapses when it is not used, and a JWT however much it is.
	const lifetime = 3
	for _, kind := range list("simple", "jwt") {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server, client := newIdentity(t), newIdentity(t)
			e := newEtcd(t, withTLS(server, &client), func(_ *etcd, config *embed.Config) {
				if config.AuthTokenTTL = lifetime; kind == "jwt" {
					config.AuthToken = fmt.Sprintf("jwt,priv-key=%s,sign-method=ES256,ttl=%ds", server.key, lifetime)
				}
			})
			e.addUsers(t)
			admin := v3client.New(e.Server)
			defer func() { _ = admin.Close() }()
			token := must(admin.Authenticate(t.Context(), "lockstep", secret)).Token

			password := filepath.Join(t.TempDir(), "password")
			harness.Check(t, os.WriteFile(password, []byte(secret+"\r\n"), 0o600))
			login := append(e.login(), "LOCKSTEP_ETCD_CERT="+client.cert, "LOCKSTEP_ETCD_KEY="+client.key, "LOCKSTEP_STORE="+t.TempDir())
			c := newCluster(t, 2)
			leader := c.serve(0, login...)
			leader.Logs("\tleading", 1)
			standby := c.serve(1, append(login, "LOCKSTEP_ETCD_PASSWORD=", "LOCKSTEP_ETCD_PASSWORD_FILE="+password)...)
			standby.Logs("serving", 1)
			c.worker()
			watch := c.SubmitEndless()
			ring := watch.Trains(1)

			time.Sleep(3 * lifetime * time.Second)
			if _, err := e.Server.AuthStore().AuthInfoFromCtx(metadata.NewIncomingContext(t.Context(), metadata.Pairs("token", token))); err == nil {
				t.Fatal("tokens do not lapse")
			}
			watch.Await("checkpoint", beyond(c.Status().Step))
			if log := leader.Stderr() + standby.Stderr(); strings.Contains(log, "not leading") {
				t.Fatalf("a coordinator lost its lease: %s", log)
			}

			leader.End()
			standby.Logs("worker joined", 1)
			watch.Await("checkpoint", beyond(c.Status().Step))
			if now := c.Status(); now.Generation != ring.Generation {
				t.Errorf("ring %d did not train on: %+v", ring.Generation, now)
			}
			c.Finish()
		})
	}
}

func TestAWrongWayIntoEtcdIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t), newIdentity(t)
	e, plain, mutual := newEtcd(t, withTLS(server, nil)), newEtcd(t), newEtcd(t, withTLS(server, &client))
	e.addUsers(t)
	const etcdAt, ca, user, password = "LOCKSTEP_ETCD=", "LOCKSTEP_ETCD_CA=", "LOCKSTEP_ETCD_USER=", "LOCKSTEP_ETCD_PASSWORD="
	const cert, key = "LOCKSTEP_ETCD_CERT=", "LOCKSTEP_ETCD_KEY="
	// A dead node is no mistake, and a CA implies https://.
	newCluster(t, 1).serve(0, append(e.login(), etcdAt+freeAddress()+", "+e.address)...).Logs("\tleading", 1)
	wantRefused(t, map[string]mistake{
		"password":          {list(password + secret + "!"), list("refuses the user", "LOCKSTEP_ETCD_PASSWORD")},
		"user":              {list(user + "nobody"), list(`refuses the user "nobody"`)},
		"no password":       {list(password), list("both a user and a password")},
		"no user":           {list(user, password), list("wants a user", "--etcd-user")},
		"other keys":        {list(user + "other"), list("grant-permission", "/lockstep/")},
		"read only":         {list(user + "reader"), list("grant-permission", "readwrite")},
		"no password file":  {list("LOCKSTEP_ETCD_PASSWORD_FILE=absent"), list("--etcd-password-file", "absent")},
		"CA":                {list(ca + client.cert), list("not trusted", "--etcd-ca")},
		"no CA":             {list(ca), list("not trusted", "--etcd-ca")},
		"key as CA":         {list(ca + server.key), list("holds no certificate")},
		"host name":         {list(etcdAt + strings.Replace(e.site, "127.0.0.1", "localhost", 1)), list("a host that the certificate names")},
		"no certificate":    {list(etcdAt + mutual.site), list("refuses this client", "--etcd-cert")},
		"other certificate": {list(etcdAt+mutual.site, cert+server.cert, key+server.key), list("refuses this client")},
		"no key":            {list(cert + client.cert), list("--etcd-key")},
		"http for https":    {list(etcdAt+"http://"+e.address, ca), list("uses TLS", e.site)},
		"https for http":    {list(etcdAt + "https://" + plain.address), list("does not use TLS", plain.site)},
		"http with a CA":    {list(etcdAt + plain.site), list("https:// with --etcd-ca")},
		"mixed schemes":     {list(etcdAt+plain.site+","+e.site, ca), list("all http:// or all https://")},
		"password in URL":   {list(etcdAt + "https://lockstep:" + secret + "@" + e.address), list("LOCKSTEP_ETCD_PASSWORD")},
		"no URL":            {list(etcdAt), list("give its URLs in --etcd")},
	}, e.login()...)
}

func TestACoordinatorWaitsForAnEtcdThatIsDown(t *testing.T) {
	t.Parallel()
	late := etcd{address: freeAddress(), id: newIdentity(t)}
	late.site = "https://" + late.address
	coordinator := newCluster(t, 1).serve(0, late.login()...)
	coordinator.Logs("connection refused", 1)
	newEtcd(t, func(_ *etcd, config *embed.Config) { config.ListenClientUrls = []url.URL{{Host: late.address}} }, withTLS(late.id, nil))
	coordinator.Logs("\tleading", 1)
}
