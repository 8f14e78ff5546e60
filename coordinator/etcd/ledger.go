// Package etcd is the coordinator's Ledger on a real etcd: an embedded server, or an outside cluster.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/lockstep/lockstep/coordinator"
)

const (
	// prefix starts every key.
	prefix = "/lockstep/"
	// electionKey is the folder of the candidates' keys. The oldest of them leads.
	electionKey = prefix + "leader"

	// leaseSeconds is how long a dead leader holds up the next.
	leaseSeconds = 3
	// requestTimeout outlasts an election in etcd, at its default timing.
	requestTimeout = 5 * time.Second
	// resignTimeout is short, since a lease that is not revoked soon lapses anyway.
	resignTimeout = time.Second
	// maxTxnOps is etcd's default limit on the operations in one transaction.
	maxTxnOps = 128
	// maxTxnBytes of values leave room for their keys within etcd's default limit of 1.5 MiB on a request.
	maxTxnBytes = 1 << 20
)

// Ledger is a coordinator.Ledger.
type Ledger struct {
	// client is nil until an outside cluster has let this coordinator in.
	client *clientv3.Client
	// One of server and outside is nil.
	server  *server
	outside *clientv3.Config
}

// Close releases the client, and stops an embedded server.
func (l *Ledger) Close() {
	if l.client != nil {
		_ = l.client.Close()
	}
	if l.server != nil {
		l.server.close()
	}
}

// Campaign implements coordinator.Ledger.
func (l *Ledger) Campaign(ctx context.Context, address string) (coordinator.Leadership, error) {
	if l.client == nil {
		if err := l.connect(ctx); err != nil {
			return nil, err
		}
	}
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ttl := int64(leaseSeconds)
	if l.server != nil {
		// Nobody else can reach this etcd. So any candidate in it is a dead
		// coordinator, and a stall of this one need not cost it the lead.
		ttl = embeddedLeaseSeconds
		if _, err := l.client.Delete(request, electionKey+"/", clientv3.WithPrefix()); err != nil {
			return nil, fmt.Errorf("clearing the last election: %w", err)
		}
	}
	lease, err := l.client.Grant(request, ttl)
	if err != nil {
		return nil, fmt.Errorf("etcd at %s does not grant a lease: %w", strings.Join(l.client.Endpoints(), ","), err)
	}
	session, err := concurrency.NewSession(l.client, concurrency.WithLease(lease.ID))
	if err != nil {
		return nil, err
	}
	held := &leadership{client: l.client, session: session, election: concurrency.NewElection(session, electionKey)}

	// A campaign notices neither that its own lease has lapsed nor, while etcd
	// is down, that it is cancelled. So wait for it from the outside.
	waiting, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	elected := make(chan error, 1)
	go func() { elected <- held.election.Campaign(waiting, address) }()
	select {
	case err = <-elected:
	case <-session.Done():
		err = errors.New("the standby's lease in etcd has lapsed")
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		held.Resign()
		return nil, err
	}
	return held, nil
}

type leadership struct {
	client   *clientv3.Client
	session  *concurrency.Session
	election *concurrency.Election
}

// txn runs the operations only if this coordinator's candidacy, which won, still stands.
func (l *leadership) txn(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	leads := clientv3.Compare(clientv3.CreateRevision(l.election.Key()), "=", l.election.Rev())
	response, err := l.client.Txn(ctx).If(leads).Then(ops...).Commit()
	if err == nil && !response.Succeeded {
		err = errors.New("another coordinator has taken the lead")
	}
	return response, err
}

func (l *leadership) Load(ctx context.Context) (map[string][]byte, error) {
	response, err := l.txn(ctx, clientv3.OpGet(prefix, clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	for _, kv := range response.Responses[0].GetResponseRange().Kvs {
		records[strings.TrimPrefix(string(kv.Key), prefix)] = kv.Value
	}
	return records, nil
}

// Commit writes the records in the order of their keys, in as few transactions as etcd's limits allow.
// A failure may leave the first few written, which is safe: nobody is told of any until all have landed.
func (l *leadership) Commit(ctx context.Context, records map[string][]byte) error {
	for keys := slices.Sorted(maps.Keys(records)); len(keys) > 0; {
		var ops []clientv3.Op
		size := 0
		for _, key := range keys[:min(len(keys), maxTxnOps)] {
			value := records[key]
			if size += len(value); size > maxTxnBytes && len(ops) > 0 {
				break
			}
			if value == nil {
				ops = append(ops, clientv3.OpDelete(prefix+key))
			} else {
				ops = append(ops, clientv3.OpPut(prefix+key, string(value)))
			}
		}
		if _, err := l.txn(ctx, ops...); err != nil {
			return err
		}
		keys = keys[len(ops):]
	}
	return nil
}

func (l *leadership) Lost() <-chan struct{} { return l.session.Done() }

func (l *leadership) Resign() {
	l.session.Orphan()
	ctx, cancel := context.WithTimeout(context.Background(), resignTimeout)
	defer cancel()
	_, _ = l.client.Revoke(ctx, l.session.Lease())
}
