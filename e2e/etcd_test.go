package e2e

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// runEtcd is one node of a real etcd cluster: etcd NAME CLIENT_ADDRESS PEER_ADDRESS CLUSTER.
func runEtcd() {
	config := embed.NewConfig()
	config.Name, config.Dir, config.InitialCluster, config.LogLevel = os.Args[1], os.Args[1], os.Args[4], "error"
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: os.Args[2]}}
	config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: os.Args[3]}}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	server, err := embed.StartEtcd(config)
	if err == nil {
		<-server.Server.ReadyNotify()
		fmt.Fprintln(os.Stderr, "ready")
		err = <-server.Err()
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// redundant is three etcd nodes, two coordinators of which the first leads, and a ring of three.
type redundant struct {
	cluster
	etcd, coordinators, workers []*process
	client                      *clientv3.Client
	watch                       *process
	ring                        drive.Event
}

func newRedundant(t *testing.T) *redundant {
	r := &redundant{cluster: newCluster(t, 2)}
	var clients, peers, named []string
	for i := range 3 {
		clients, peers = append(clients, freeAddress()), append(peers, freeAddress())
		named = append(named, fmt.Sprintf("etcd%d=http://%s", i, peers[i]))
	}
	for i := range 3 {
		r.etcd = append(r.etcd, r.start("etcd", fmt.Sprint("etcd", i), clients[i], peers[i], strings.Join(named, ",")))
	}
	for _, node := range r.etcd {
		node.Logs("ready", 1)
	}
	var err error
	r.client, err = clientv3.New(clientv3.Config{Endpoints: clients, Logger: zap.NewNop()})
	harness.Check(t, err)
	t.Cleanup(func() { _ = r.client.Close() })

	for i := range 2 {
		r.coordinators = append(r.coordinators, r.serve(i, "--etcd", "http://"+strings.Join(clients, ",http://"), "--store", "store"))
		harness.Eventually(t, "a candidate", func() bool { return len(r.get("/lockstep/leader/").Kvs) == i+1 })
	}
	r.workers = []*process{r.worker(), r.worker(), r.worker()}
	r.watch = r.submitEndless("workers.min=2", "checkpoint.every=100")
	r.ring = r.watch.Trains(3)
	return r
}

func (r *redundant) get(prefix string) *clientv3.GetResponse {
	r.T.Helper()
	response, err := r.client.Get(r.T.Context(), prefix, clientv3.WithPrefix())
	harness.Check(r.T, err)
	return response
}

// wantAdopted waits for a checkpoint under whoever leads now, which must be of the first ring.
func (r *redundant) wantAdopted() {
	r.T.Helper()
	before := r.Status().Checkpoint.Step
	r.watch.Await("checkpoint", func(e drive.Event) bool { return e.Step > before })
	if now := r.Status(); now.Generation != r.ring.Generation || len(now.Workers) != 3 {
		r.T.Errorf("ring %d did not train on: %+v", r.ring.Generation, now)
	}
}

func TestAStandbyTakesOverAcrossACompactionAndADeadEtcdNode(t *testing.T) {
	r := newRedundant(t)
	for prefix, want := range map[string]int{"/lockstep/members/": 3, "/lockstep/jobs/digits": 1, "/lockstep/rings/digits": 1} {
		records := r.get(prefix).Kvs
		if len(records) != want {
			t.Fatalf("%s holds %d records, want %d", prefix, len(records), want)
		}
		harness.WantPhrases(t, string(records[0].Value), `"format":`)
	}

	// The standby sleeps through the leader's death, and the history of it is then compacted away.
	r.watch.Await("checkpoint")
	r.coordinators[1].Send(syscall.SIGSTOP)
	r.coordinators[0].Send(syscall.SIGTERM)
	r.coordinators[0].Exits(0)
	_, err := r.client.Compact(t.Context(), r.get("/").Header.Revision, clientv3.WithCompactPhysical())
	harness.Check(t, err)
	r.etcd[0].End()
	r.coordinators[1].Send(syscall.SIGCONT)
	r.coordinators[1].Logs("worker joined", 3)
	r.wantAdopted()

	r.workers[1].End()
	r.watch.Trains(2)
	r.Finish()
}

func TestAFrozenLeaderIsReplacedAndCampaignsAgain(t *testing.T) {
	r := newRedundant(t)
	r.coordinators[0].Send(syscall.SIGSTOP)
	r.coordinators[1].Logs("worker joined", 3)
	// It wakes to closed streams, and would evict every worker if etcd let it.
	r.coordinators[0].Send(syscall.SIGCONT)
	r.coordinators[0].Logs("will campaign again", 1)
	r.wantAdopted()
	if members := r.get("/lockstep/members/").Kvs; len(members) != 3 {
		t.Errorf("etcd has %d members", len(members))
	}

	r.coordinators[1].End()
	r.coordinators[0].Logs("worker joined", 6)
	r.wantAdopted()
	r.Finish()
}

func TestARingOutlastsEtcdLosingItsQuorum(t *testing.T) {
	r := newRedundant(t)
	outage := func(during func()) {
		lapses := strings.Count(r.coordinators[0].Stderr(), "not leading")
		for _, node := range r.etcd[:2] {
			node.Send(syscall.SIGSTOP)
		}
		r.coordinators[0].Logs("not leading", lapses+1)
		during()
		for _, node := range r.etcd[:2] {
			node.Send(syscall.SIGCONT)
		}
	}
	outage(func() {
		if *slow {
			time.Sleep(time.Minute)
		}
	})
	for _, w := range r.workers {
		w.Logs("\tjoined", 2)
	}
	r.wantAdopted()

	outage(r.workers[2].End)
	r.watch.Trains(2)
	r.Finish()
}

// etcdLeader waits for the nodes to have one, and returns its index and their term.
func (r *redundant) etcdLeader() (leader int, term uint64) {
	r.T.Helper()
	harness.Eventually(r.T, "a leader of etcd", func() bool {
		leader = slices.IndexFunc(r.client.Endpoints(), func(node string) bool {
			status, err := r.client.Status(r.T.Context(), node)
			if err == nil {
				term = status.RaftTerm
			}
			return err == nil && status.Leader == status.Header.MemberId
		})
		return leader >= 0
	})
	return leader, term
}

func TestAnEtcdThatStallsAndKeepsElectingEvictsNoWorker(t *testing.T) {
	r := newRedundant(t)
	// unseat freezes etcd's leader until the others have elected one.
	unseat := func() {
		leader, term := r.etcdLeader()
		r.etcd[leader].Send(syscall.SIGSTOP)
		harness.Eventually(t, "an election in etcd", func() bool {
			status, err := r.client.Status(t.Context(), r.client.Endpoints()[(leader+1)%3])
			return err == nil && status.RaftTerm > term && status.Leader != 0
		})
		r.etcd[leader].Send(syscall.SIGCONT)
	}
	// A client's own 10 s may not outlast a lease that ends late.
	settle := func() {
		harness.Eventually(t, "a leader", func() bool {
			status, err := r.start("coord", "status").Wait(t.Context())
			return err == nil && status == 0
		})
		r.wantAdopted()
	}
	lapses := func() int {
		return strings.Count(r.coordinators[0].Stderr()+r.coordinators[1].Stderr(), "will campaign again")
	}
	unseat()

	// Every node stalls for longer than a lease, and so than a worker may be silent.
	before := lapses()
	for _, node := range r.etcd {
		node.Send(syscall.SIGSTOP)
	}
	harness.Eventually(t, "a lease to lapse", func() bool { return lapses() > before })
	for _, node := range r.etcd {
		node.Send(syscall.SIGCONT)
	}
	settle()

	// Each election renews every lease, so that of a dead coordinator ends late.
	oldest, err := r.client.Get(t.Context(), "/lockstep/leader/", clientv3.WithFirstCreate()...)
	harness.Check(t, err)
	r.coordinators[slices.Index(r.addresses, string(oldest.Kvs[0].Value))].End()
	unseat()
	settle()
	r.Finish()
}
