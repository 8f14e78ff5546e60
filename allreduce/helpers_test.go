package allreduce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/lockstep/lockstep/internal/memnet"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/tensor"
)

func TestMain(m *testing.M) {
	if arguments := os.Getenv(partnerVariable); arguments != "" {
		fmt.Fprintln(os.Stderr, playPartner(arguments))
		return
	}
	goleak.VerifyTestMain(m)
}

const testToken = "a token that is long enough"

// stored is a Folder over one whole vector for each shard.
type stored [][]float32

func (s stored) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	for shard := shards.From; shard < shards.To; shard++ {
		for i := range sum {
			if x := s[shard][offset+i]; first && shard == shards.From {
				sum[i] = x
			} else {
				sum[i] += x
			}
		}
	}
}

type folderFunc func(sum []float32, offset int, shards tensor.Run, first bool)

func (f folderFunc) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	f(sum, offset, shards, first)
}

// problem holds every shard's terms, and their sum by a plain loop.
type problem struct {
	f32  [][]float32
	f64  [][]float64
	i64  [][]int64
	want tensor.Vector
}

// newProblem spreads magnitudes widely, so that another order of additions gives other bits.
func newProblem(shards, f32, f64, i64 int) *problem {
	random := rand.New(rand.NewPCG(1, uint64(shards)))
	value := func() float64 { return math.Ldexp(random.Float64()-0.5, random.IntN(20)) }
	p := &problem{
		f32: makeTerms(shards, f32, func() float32 { return float32(value()) }),
		f64: makeTerms(shards, f64, value),
		i64: makeTerms(shards, i64, func() int64 { return random.Int64() >> 8 }),
	}
	p.want = tensor.Vector{Float32: plainSum(p.f32), Float64: plainSum(p.f64), Int64: plainSum(p.i64)}
	return p
}

// makeTerms makes the last element of each term a negative zero, which a sum begun from zero would lose.
func makeTerms[N float32 | float64 | int64](shards, length int, value func() N) [][]N {
	terms := make([][]N, shards)
	for shard := range terms {
		terms[shard] = make([]N, length)
		for i := range length {
			terms[shard][i] = value()
		}
		if length > 1 {
			terms[shard][length-1] = N(math.Copysign(0, -1))
		}
	}
	return terms
}

// plainSum states the order of additions.
func plainSum[N float32 | float64 | int64](terms [][]N) []N {
	shards, sum := len(terms), make([]N, len(terms[0]))
	blockSize := newCut(len(sum)).size
	for i := range sum {
		start := 0
		if i/blockSize%2 == 1 {
			start = shards / 2
		}
		sum[i] = terms[start][i]
		for k := 1; k < shards; k++ {
			sum[i] += terms[(start+k)%shards][i]
		}
	}
	return sum
}

func (p *problem) terms(r *Ring) tensor.Terms {
	held, _ := r.Shards()
	return tensor.Terms{Float32: stored(p.f32[held.From:held.To]), Float64: p.f64[held.From:held.To], Int64: p.i64[held.From:held.To]}
}

// vector starts as rubbish, which a sum must overwrite.
func (p *problem) vector() tensor.Vector {
	return tensor.Vector{
		Float32: slices.Repeat([]float32{7}, len(p.want.Float32)),
		Float64: slices.Repeat([]float64{7}, len(p.want.Float64)),
		Int64:   slices.Repeat([]int64{7}, len(p.want.Int64)),
		Rounded: p.want.Rounded,
	}
}

// solve returns the error of Sum, or one that says its bits are wrong.
func (p *problem) solve(ctx context.Context, r *Ring, step int64) error {
	sum := p.vector()
	shown := make([]float32, len(sum.Float32))
	elements := 0
	sum.Finished = func(block []float32) { elements += copy(shown[cap(sum.Float32)-cap(block):], block) }
	if err := r.Sum(ctx, step, sum, p.terms(r)); err != nil {
		clear(sum.Float32) // the race detector objects if the ring still uses it
		return err
	}
	if vectorBytes(sum) != vectorBytes(p.want) {
		return fmt.Errorf("rank %d of %v has other bits than the plain loop", r.plan.Rank, r.plan.Members)
	}
	if elements != len(shown) || string(raw.Bytes(shown)) != string(raw.Bytes(sum.Float32)) {
		return fmt.Errorf("rank %d of %v was not shown each finished block once", r.plan.Rank, r.plan.Members)
	}
	return nil
}

func vectorBytes(v tensor.Vector) string {
	return string(raw.Bytes(v.Float32)) + string(raw.Bytes(v.Float64)) + string(raw.Bytes(v.Int64))
}

// eachRank runs fn for all ranks at once.
func eachRank(ranks int, fn func(rank int) error) []error {
	errs := make([]error, ranks)
	var all sync.WaitGroup
	for rank := range ranks {
		all.Go(func() { errs[rank] = fn(rank) })
	}
	all.Wait()
	return errs
}

func wantNoErrors(t testing.TB, errs []error) {
	t.Helper()
	for rank, err := range errs {
		if err != nil {
			t.Fatalf("rank %d: %v", rank, err)
		}
	}
}

func planFor(name string, endpoints []*Endpoint, split []int, rank int) Plan {
	plan := Plan{Name: name, Rank: rank}
	for i, shards := range split {
		plan.Members = append(plan.Members, Member{Address: endpoints[i].Addr(), Shards: shards})
	}
	return plan
}

// joinAll forms a ring on the first len(split) endpoints.
func joinAll(t testing.TB, name string, endpoints []*Endpoint, split ...int) []*Ring {
	t.Helper()
	rings := make([]*Ring, len(split))
	wantNoErrors(t, eachRank(len(split), func(rank int) (err error) {
		rings[rank], err = endpoints[rank].Join(t.Context(), planFor(name, endpoints, split, rank))
		return err
	}))
	t.Cleanup(func() { closeAll(rings) })
	return rings
}

func closeAll(rings []*Ring) {
	for _, r := range rings {
		_ = r.Close()
	}
}

func (p *problem) solveOnAll(t testing.TB, rings []*Ring, step int64) {
	t.Helper()
	wantNoErrors(t, eachRank(len(rings), func(rank int) error { return p.solve(t.Context(), rings[rank], step) }))
}

func tcpEndpoints(t testing.TB, n int) []*Endpoint {
	endpoints := sharingEndpoints(t, n)
	for _, e := range endpoints {
		e.shares = false
	}
	return endpoints
}

// sharingEndpoints are as a user gets them: on Linux, their links move to shared memory.
func sharingEndpoints(t testing.TB, n int) []*Endpoint {
	endpoints := make([]*Endpoint, n)
	for i := range endpoints {
		endpoints[i] = must(Listen("127.0.0.1:0", testToken))
		t.Cleanup(func() { _ = endpoints[i].Close() })
	}
	return endpoints
}

// memnetEndpoints are on hosts w0, w1 and so on. Without a token, their links are not encrypted.
func memnetEndpoints(t testing.TB, network *memnet.Network, n int, token string) []*Endpoint {
	endpoints := make([]*Endpoint, n)
	for i := range endpoints {
		host := network.Host(fmt.Sprint("w", i))
		endpoints[i] = endpointOn(t, must(host.Listen(":7000")), host.Dial, token)
	}
	return endpoints
}

func endpointOn(t testing.TB, l net.Listener, dial trust.Dialer, token string) *Endpoint {
	if token != "" {
		key, bare := must(trust.NewKey(token)), dial
		port := must(key.Serve(l, "ring"))
		t.Cleanup(func() { _ = port.Close() })
		l = port.Channel("ring")
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return key.Dial(ctx, bare, address, "ring")
		}
	}
	e := NewEndpoint(l, dial)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// tlsEndpoints use real sockets, with a dialer that keeps TLS on as it is between hosts.
func tlsEndpoints(t testing.TB, n int) []*Endpoint {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return struct{ net.Conn }{conn}, err
	}
	endpoints := make([]*Endpoint, n)
	for i := range endpoints {
		endpoints[i] = endpointOn(t, must(net.Listen("tcp", "127.0.0.1:0")), dial, testToken)
	}
	return endpoints
}

// transports are those that work on the real clock.
var transports = map[string]func(testing.TB, int) []*Endpoint{
	"shared": sharingEndpoints, "tcp": tcpEndpoints, "tls": tlsEndpoints, "pipe": pipeEndpoints,
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantLinkError(t *testing.T, err error, from, to int, cause string) {
	t.Helper()
	if link, ok := errors.AsType[*LinkError](err); !ok || link.From != from || link.To != to || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error of link %d to %d that says %q", err, from, to, cause)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// pipeListener accepts net.Pipes, which have no buffer at all.
type pipeListener struct {
	name   string
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}
func (l *pipeListener) Close() error   { l.close(); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: l.name} }

func pipeEndpoints(t testing.TB, n int) []*Endpoint {
	listeners := map[string]*pipeListener{}
	dial := func(_ context.Context, address string) (net.Conn, error) {
		near, far := net.Pipe()
		listeners[address].conns <- far
		return near, nil
	}
	endpoints := make([]*Endpoint, n)
	for i := range endpoints {
		l := &pipeListener{name: fmt.Sprint("pipe", i), conns: make(chan net.Conn)}
		l.closed, l.close = context.WithCancel(context.Background())
		listeners[l.name] = l
		endpoints[i] = endpointOn(t, l, dial, "")
	}
	return endpoints
}
