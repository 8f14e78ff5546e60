package allreduce

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep/lockstep/internal/memnet"
	"github.com/lockstep/lockstep/internal/trust"
)

var oneEach = []int{1, 1}

func withTwoEndpoints(t *testing.T, token string, test func(*testing.T, *memnet.Network, []*Endpoint)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New(latency)
		test(t, network, memnetEndpoints(t, network, 2, token))
	})
}

func parkedAt(e *Endpoint) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.parked)
}

func TestAMemberMayJoinLongAfterTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoints, p := memnetEndpoints(t, memnet.New(latency), 4, testToken), newProblem(4, 9, 1, 1)
		wantNoErrors(t, eachRank(4, func(rank int) error {
			if rank == 1 {
				time.Sleep(3*parkLimit + time.Second)
			}
			ring, err := endpoints[rank].Join(t.Context(), planFor("ring", endpoints, []int{1, 1, 1, 1}, rank))
			if err != nil {
				return err
			}
			defer func() { _ = ring.Close() }()
			return p.solve(t.Context(), ring, 0)
		}))
	})
}

func TestJoinEndsWithItsContextOrEndpoint(t *testing.T) {
	withTwoEndpoints(t, testToken, func(t *testing.T, _ *memnet.Network, endpoints []*Endpoint) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		_, err := endpoints[0].Join(ctx, planFor("first", endpoints, oneEach, 0))
		if wantError(t, err, context.DeadlineExceeded); time.Since(start) != 90*time.Second {
			t.Errorf("Join ended after %v", time.Since(start))
		}
		if time.Sleep(2 * latency); parkedAt(endpoints[1]) != 0 {
			t.Error("a link stays parked after its sender gave up")
		}
		time.AfterFunc(time.Second, func() { _ = endpoints[0].Close() })
		_, err = endpoints[0].Join(t.Context(), planFor("second", endpoints, oneEach, 0))
		wantError(t, err, errEndpointClosed)
	})
}

// The cut strikes at each stage of opening the link in turn. One of the link's ends must always report it.
func TestALinkThatIsCutWhileOpening(t *testing.T) {
	for stage := range 9 {
		for _, cut := range [][2]string{{"w0", "w1"}, {"w1", "w0"}} {
			synctest.Test(t, func(t *testing.T) {
				network, p := memnet.New(latency), newProblem(3, 9, 0, 0)
				endpoints := memnetEndpoints(t, network, 3, testToken)
				time.AfterFunc(time.Duration(stage)*latency-latency/2, func() { network.Cut(cut[0], cut[1]) })
				ctx, cancel := context.WithTimeout(t.Context(), 2*defaultTimeout)
				defer cancel()
				errs := eachRank(3, func(rank int) error {
					ring, err := endpoints[rank].Join(ctx, planFor("ring", endpoints, []int{1, 1, 1}, rank))
					if err != nil {
						return err
					}
					t.Cleanup(func() { _ = ring.Close() })
					return p.solve(ctx, ring, 0)
				})
				if report := fmt.Sprint(errs); !strings.Contains(report, "from rank 0 (w0:7000) to rank 1") {
					t.Errorf("cutting %v at stage %d gave %s", cut, stage, report)
				}
			})
		}
	}
}

func TestADeadSuccessor(t *testing.T) {
	withTwoEndpoints(t, "", func(t *testing.T, network *memnet.Network, endpoints []*Endpoint) {
		network.Host("w1").Kill()
		_, err := endpoints[0].Join(t.Context(), planFor("ring", endpoints, oneEach, 0))
		wantLinkError(t, err, 0, 1, "refused")
	})
}

func TestLinksOfOtherRingsAreNeverTaken(t *testing.T) {
	withTwoEndpoints(t, "", func(t *testing.T, network *memnet.Network, endpoints []*Endpoint) {
		closeAll(joinAll(t, "old", endpoints, 1, 1))
		thawed := network.Host("thawed")
		stale := []*Endpoint{endpointOn(t, must(thawed.Listen(":7000")), thawed.Dial, ""), endpoints[1]}
		_, err := stale[0].Join(t.Context(), planFor("old", stale, oneEach, 0))
		wantLinkError(t, err, 0, 1, "has left this ring")

		go func() { _, _ = stale[0].Join(t.Context(), planFor("unheard of", stale, oneEach, 0)) }()
		time.Sleep(time.Second)
		newProblem(2, 9, 0, 0).solveOnAll(t, joinAll(t, "new", endpoints, 1, 1), 0)
		if parkedAt(endpoints[1]) != 1 {
			t.Error("the other ring's link is not parked")
		}
	})
}

func TestPlansThatDiffer(t *testing.T) {
	withTwoEndpoints(t, "", func(t *testing.T, _ *memnet.Network, endpoints []*Endpoint) {
		for _, err := range eachRank(2, func(rank int) error {
			_, err := endpoints[rank].Join(t.Context(), planFor("ring", endpoints, []int{1 + rank, 2 - rank}, rank))
			return err
		}) {
			wantError(t, err, errPlansDiffer)
		}
	})
}

func TestBadPlans(t *testing.T) {
	endpoint := pipeEndpoints(t, 1)[0]
	for cause, plan := range map[string]Plan{
		"ring of 0":      {},
		"rank 1 is not":  {Members: []Member{{"a", 1}}, Rank: 1},
		"holds 0 shards": {Members: []Member{{"a", 1}, {"b", 0}}},
		"timeout":        {Members: []Member{{"a", 1}}, Timeout: 2},
	} {
		if _, err := endpoint.Join(t.Context(), plan); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestWrongToken(t *testing.T) {
	stranger := must(Listen("127.0.0.1:0", "another token"))
	defer func() { _ = stranger.Close() }()
	_, err := stranger.Join(t.Context(), planFor("ring", []*Endpoint{stranger, tcpEndpoints(t, 1)[0]}, oneEach, 0))
	wantLinkError(t, err, 0, 1, "wrong token")
	wantError(t, err, trust.ErrWrongToken)
}

func TestGarbageAndSilenceAreBounded(t *testing.T) {
	withTwoEndpoints(t, "", func(t *testing.T, network *memnet.Network, endpoints []*Endpoint) {
		conns := make([]net.Conn, 3*maxParked)
		for i := range conns {
			conns[i] = must(network.Host("noise").Dial(t.Context(), "w1:7000"))
			must(conns[i].Write([][]byte{nil, make([]byte, 999), encodeFrame(header{kind: kindHello, ring: uint64(i)}, nil)}[i%3]))
		}
		if time.Sleep(time.Second); parkedAt(endpoints[1]) > maxParked {
			t.Errorf("%d links are parked", parkedAt(endpoints[1]))
		}
		newProblem(2, 9, 0, 0).solveOnAll(t, joinAll(t, "ring", endpoints, 1, 1), 0)
		deadline := time.Now().Add(parkLimit)
		for i, conn := range conns {
			_ = conn.SetDeadline(deadline)
			if _, err := io.ReadAll(conn); err != nil {
				t.Fatalf("connection %d was not closed: %v", i, err)
			}
		}
	})
}

func TestThousandsOfGenerationsLeakNothing(t *testing.T) {
	withTwoEndpoints(t, "", func(t *testing.T, _ *memnet.Network, endpoints []*Endpoint) {
		p := newProblem(2, 9, 0, 0)
		generations := func(from, to int) (goroutines int, heap int64) {
			for generation := from; generation < to; generation++ {
				wantNoErrors(t, eachRank(2, func(rank int) error {
					ring := must(endpoints[rank].Join(t.Context(), planFor(fmt.Sprint(generation), endpoints, oneEach, rank)))
					defer func() { _ = ring.Close() }()
					return p.solve(t.Context(), ring, 0)
				}))
			}
			synctest.Wait()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return runtime.NumGoroutine(), int64(stats.HeapAlloc)
		}
		goroutines, heap := generations(0, 500)
		if g, h := generations(500, 3000); g > goroutines+10 || h > heap+200<<10 {
			t.Errorf("goroutines went from %d to %d, and the heap from %d to %d", goroutines, g, heap, h)
		}
	})
}
