// Package rpc is how workers and clients reach the leading coordinator, and move files to and from it.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// Channel is the coordinator's gRPC service on a trust.Port.
	Channel = "control"
	// DefaultPort is where a coordinator listens unless told.
	DefaultPort = "7480"

	// Window lets a file fill a link of 1 Gbit/s and 30 ms.
	Window = 4 << 20
	// writeBuffer is how much of an upload one system call moves.
	writeBuffer = 256 << 10
	// maxReply has room for the status of a cluster at its limits.
	maxReply = 128 << 20

	// Heartbeats is how many each end of a session sends within the silence that means death.
	Heartbeats = 8
	// PingEvery is how often a coordinator pings a quiet connection; gRPC allows no less.
	PingEvery = time.Second

	greetTimeout = 10 * time.Second
	firstRetry   = 10 * time.Millisecond
	longestRetry = 500 * time.Millisecond
)

// ErrUnreachable is wrapped by the error of a search for the leader that ran out of time.
var ErrUnreachable = errors.New("cannot reach a leading coordinator")

// Cluster is the way to a set of coordinators, of which one leads.
type Cluster struct {
	addresses []string
	key       *trust.Key
	dial      trust.Dialer
}

// NewCluster checks the addresses, and gives the default port to those that have none.
func NewCluster(addresses []string, key *trust.Key, dial trust.Dialer) (*Cluster, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no coordinator address was given: name one as HOST:PORT")
	}
	c := &Cluster{key: key, dial: dial}
	for _, given := range addresses {
		address, err := WithPort(given, DefaultPort)
		if err != nil {
			return nil, err
		}
		c.addresses = append(c.addresses, address)
	}
	return c, nil
}

// WithPort returns an address as HOST:PORT, adding the port if it has none.
func WithPort(address, port string) (string, error) {
	host := strings.TrimSpace(address)
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	if _, err := net.LookupPort("tcp", port); err != nil || address == "" || strings.Contains(host, "/") {
		return "", fmt.Errorf("%q is not an address: write it as HOST:PORT", address)
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port), nil
}

// Leader is one connection to the leading coordinator. It is never redialled:
// after a failure, the leader may be another.
type Leader struct {
	pb.CoordinatorClient
	*pb.Welcome

	conn   *watchedConn
	client *grpc.ClientConn
}

// LocalAddr returns this end of the connection.
func (l *Leader) LocalAddr() net.Addr { return l.conn.LocalAddr() }

// RemoteAddr returns the leader's end of the connection.
func (l *Leader) RemoteAddr() net.Addr { return l.conn.RemoteAddr() }

// DropAfter makes the connection fail once the leader has been silent for so long.
func (l *Leader) DropAfter(silence time.Duration) {
	l.conn.silence.Store(int64(silence))
	_ = l.conn.SetReadDeadline(time.Now().Add(silence))
}

// Close ends the connection and every call on it.
func (l *Leader) Close() {
	_ = l.conn.Close()
	_ = l.client.Close()
}

// watchedConn fails a read after a silence, which is how a frozen coordinator is noticed.
type watchedConn struct {
	net.Conn
	silence atomic.Int64
}

func (c *watchedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(time.Duration(c.silence.Load())))
	return c.Conn.Read(p)
}

// Find asks every coordinator at once, again and again, until one says that it leads.
func (c *Cluster) Find(ctx context.Context) (*Leader, error) {
	search, stop := context.WithCancel(ctx)
	defer stop()
	var (
		searchers sync.WaitGroup
		first     sync.Once
		found     *Leader
		refusal   error
		causes    = make([]string, len(c.addresses))
	)
	ask := func(address string, cause *string) {
		for wait := firstRetry; search.Err() == nil; wait = min(2*wait, longestRetry) {
			leader, err := c.greet(search, address)
			if err == nil || errors.Is(err, trust.ErrWrongToken) || errors.Is(err, trust.ErrShortToken) {
				first.Do(func() { found, refusal, leader = leader, err, nil })
				if leader != nil {
					leader.Close()
				}
				stop()
			} else if search.Err() == nil {
				*cause = address + ": " + status.Convert(err).Message()
				Sleep(search, wait)
			}
		}
	}
	for i, address := range c.addresses {
		causes[i] = address + ": no answer"
		searchers.Go(func() { ask(address, &causes[i]) })
		if c.dial == nil {
			searchers.Go(func() {
				eachHost(search, address, func(host string) { searchers.Go(func() { ask(host, new(string)) }) })
			})
		}
	}
	searchers.Wait()
	if found == nil && refusal == nil {
		return nil, fmt.Errorf("%w (%s): check the address, and that `coord serve` is running", ErrUnreachable, strings.Join(causes, "; "))
	}
	return found, refusal
}

// eachHost reports the IP addresses behind a name as they appear, until ctx ends. A dial stops at the first
// that accepts, but one name may stand for standbys and a frozen leader too, as a headless Service does.
func eachHost(ctx context.Context, address string, report func(address string)) {
	name, port, _ := net.SplitHostPort(address)
	seen := map[string]bool{name: true}
	// The first wait lets a lone coordinator answer with no second look-up.
	for Sleep(ctx, longestRetry/5); ctx.Err() == nil; Sleep(ctx, longestRetry) {
		hosts, _ := net.DefaultResolver.LookupHost(ctx, name)
		for _, host := range hosts {
			if !seen[host] {
				seen[host] = true
				report(net.JoinHostPort(host, port))
			}
		}
	}
}

func (c *Cluster) greet(ctx context.Context, address string) (*Leader, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	conn, err := c.key.Dial(ctx, c.dial, address, Channel)
	if err != nil {
		return nil, err
	}
	leader := &Leader{conn: &watchedConn{Conn: conn}}
	leader.DropAfter(greetTimeout)
	var used atomic.Bool
	leader.client, err = grpc.NewClient("passthrough:///coordinator",
		// The connection is already authenticated, and encrypted off loopback.
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(Window), grpc.WithStaticConnWindowSize(Window),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(Codec), grpc.MaxCallRecvMsgSize(maxReply)), grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the connection was lost")
			}
			return leader.conn, nil
		}))
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	leader.CoordinatorClient = pb.NewCoordinatorClient(leader.client)
	if leader.Welcome, err = leader.Greet(ctx, &pb.GreetRequest{}); err != nil {
		leader.Close()
		return nil, err
	}
	leader.DropAfter(leader.DeadAfter.AsDuration() + 2*PingEvery)
	return leader, nil
}

// Call runs call on a connection of its own, and again for as long as it fails
// for want of a leader. Patience bounds the time spent without one; 0 means no bound.
func (c *Cluster) Call(ctx context.Context, patience time.Duration, call func(*Leader) error) error {
	var firstFailure time.Time
	for wait := firstRetry; ; wait = min(2*wait, longestRetry) {
		search, stop := ctx, func() {}
		if patience > 0 {
			search, stop = context.WithTimeout(ctx, patience)
		}
		leader, err := c.Find(search)
		stop()
		began := time.Now()
		if err == nil {
			err = call(leader)
			leader.Close()
		}
		// The leader is told the deadline, and may act on it before the timer here does.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			<-ctx.Done()
		}
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case status.Code(err) != codes.Unavailable:
			return err
		case firstFailure.IsZero(), time.Since(began) > patience: // a call that lasted had a leader meanwhile
			firstFailure = time.Now()
		case patience > 0 && time.Since(firstFailure) > patience:
			return fmt.Errorf("%w: %s", ErrUnreachable, status.Convert(err).Message())
		}
		Sleep(ctx, wait)
	}
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
