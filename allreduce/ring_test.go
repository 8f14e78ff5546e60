package allreduce

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep/lockstep/internal/memnet"
	"github.com/lockstep/lockstep/tensor"
)

const latency = time.Millisecond

// inBubble runs a test on a fake clock, with a ring of members that hold two shards each.
func inBubble(t *testing.T, members int, token string, test func(*testing.T, *memnet.Network, []*Ring)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New(latency)
		split := make([]int, members)
		for i := range split {
			split[i] = 2
		}
		test(t, network, joinAll(t, "ring", memnetEndpoints(t, network, members, token), split...))
	})
}

// solveForAMinute returns each rank's error, and when it came.
func (p *problem) solveForAMinute(t *testing.T, rings []*Ring) ([]error, []time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	start, took := time.Now(), make([]time.Duration, len(rings))
	return eachRank(len(rings), func(rank int) error {
		defer func() { took[rank] = time.Since(start) }()
		return p.solve(ctx, rings[rank], 0)
	}), took
}

func TestOnlyItsReceiverReportsASilentLink(t *testing.T) {
	for _, token := range []string{"", testToken} {
		inBubble(t, 3, token, func(t *testing.T, network *memnet.Network, rings []*Ring) {
			p := newProblem(6, twoBlocks, 1, 1)
			p.solveOnAll(t, rings, 0)
			cut := network.Cut("w0", "w1")
			errs, took := p.solveForAMinute(t, rings)
			wantLinkError(t, errs[1], 0, 1, "(w0:7000) to rank 1 (w1:7000): nothing arrived for 2s")
			if !cut.Struck() || took[1] != defaultTimeout {
				t.Errorf("struck %v; noticed after %v", cut.Struck(), took[1])
			}
			for _, rank := range []int{0, 2} {
				if wantError(t, errs[rank], context.DeadlineExceeded); took[rank] != time.Minute {
					t.Errorf("rank %d left at %v, not when its context ended", rank, took[rank])
				}
			}
			network.Heal("w0", "w1")
			wantError(t, p.solve(t.Context(), rings[1], 0), errs[1])
		})
	}
}

func TestASlowNeighbourIsNoError(t *testing.T) {
	inBubble(t, 3, testToken, func(t *testing.T, _ *memnet.Network, rings []*Ring) {
		p := newProblem(6, 12*minBlock, 1, 1) // more than a link buffers
		wantNoErrors(t, eachRank(3, func(rank int) error {
			if rank == 1 {
				time.Sleep(time.Minute)
			}
			return p.solve(t.Context(), rings[rank], 0)
		}))
		if slow, other := rings[1].Waited(), rings[0].Waited(); slow > time.Second || other < time.Minute || other > time.Minute+time.Second {
			t.Errorf("the slow rank waited %v, and another %v", slow, other)
		}
	})
}

func TestNetworkTimeLeavesOutWhicheverMemberIsLate(t *testing.T) {
	for _, length := range []int{1, 12 * minBlock} {
		inBubble(t, 3, "", func(t *testing.T, _ *memnet.Network, rings []*Ring) {
			p := newProblem(6, length, 1, 1)
			for late := range 4 { // the last time, none is
				waited := make([]time.Duration, 3)
				wantNoErrors(t, eachRank(3, func(rank int) error {
					if rank == late {
						time.Sleep(time.Second)
					}
					before := rings[rank].Waited()
					defer func() { waited[rank] = rings[rank].Waited() - before }()
					return p.solve(t.Context(), rings[rank], 0)
				}))
				p.solveOnAll(t, rings, 0)
				for rank, r := range rings {
					if got := r.NetworkTime(); got != slices.Min(waited) || late == 3 && got < latency || got > 100*latency {
						t.Errorf("with rank %d late, rank %d has a network time of %v after waits of %v", late, rank, got, waited)
					}
				}
			}
		})
	}
}

// In a ring of two, with one block, rank 1 has all that it needs before rank 0 has read anything.
func TestAPartnerThatStopsReading(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		inBubble(t, 2, "", func(t *testing.T, network *memnet.Network, rings []*Ring) {
			p := newProblem(4, twoBlocks-1, twoBlocks-1, 0)
			rings[0].in.conn = &lateReader{rings[0].in.conn, time.Now().Add(30 * time.Second)}
			if frozen {
				time.AfterFunc(time.Second, func() { network.Host("w0").Freeze() })
			}
			errs, took := p.solveForAMinute(t, rings)
			if !frozen {
				wantNoErrors(t, errs)
			} else if wantLinkError(t, errs[1], 0, 1, "nothing arrived"); took[1] > 3*defaultTimeout {
				t.Errorf("noticed after %v", took[1])
			}
		})
	}
}

func TestAKilledMemberIsNoticedAtOnce(t *testing.T) {
	for victim := range 3 {
		inBubble(t, 3, testToken, func(t *testing.T, network *memnet.Network, rings []*Ring) {
			time.AfterFunc(latency*3/2, func() { network.Host(fmt.Sprint("w", victim)).Kill() })
			errs, took := newProblem(6, 12*minBlock, 0, 0).solveForAMinute(t, rings)
			next := (victim + 1) % 3
			if wantLinkError(t, errs[next], victim, next, "reset"); took[next] > 3*latency {
				t.Errorf("noticed after %v", took[next])
			}
		})
	}
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	p := newProblem(4, 3, 2, 1)
	for at := range headerSize + 3*4 + 2*8 + 8 {
		inBubble(t, 2, "", func(t *testing.T, network *memnet.Network, rings []*Ring) {
			flip := network.Flip("w0", "w1", 8*at+at%8)
			errs, _ := p.solveForAMinute(t, rings)
			if wantLinkError(t, errs[1], 0, 1, "corrupted"); !flip.Struck() || errs[0] == nil {
				t.Errorf("byte %d: struck %v, and rank 0 got %v", at, flip.Struck(), errs[0])
			}
		})
	}
}

func TestCallsThatDiffer(t *testing.T) {
	usual := newProblem(4, 4, 2, 0)
	for cause, call := range map[string]func(context.Context, *Ring) error{
		"step 1":    func(ctx context.Context, r *Ring) error { return usual.solve(ctx, r, 1) },
		"5 float32": func(ctx context.Context, r *Ring) error { return newProblem(4, 5, 2, 0).solve(ctx, r, 0) },
		"2 int64":   func(ctx context.Context, r *Ring) error { return newProblem(4, 4, 0, 2).solve(ctx, r, 0) },
		"0 float32": func(ctx context.Context, r *Ring) error { return newProblem(4, 0, 0, 0).solve(ctx, r, 0) },
		"reduce 1":  func(ctx context.Context, r *Ring) error { r.reduces++; return usual.solve(ctx, r, 0) },
	} {
		inBubble(t, 2, "", func(t *testing.T, _ *memnet.Network, rings []*Ring) {
			first := make(chan error)
			go func() { first <- usual.solve(t.Context(), rings[0], 0) }()
			wantLinkError(t, call(t.Context(), rings[1]), 0, 1, cause)
			_ = rings[1].Close()
			wantLinkError(t, <-first, 1, 0, "closed the link")
		})
	}
}

func TestBadTermsAreErrors(t *testing.T) {
	sum := tensor.Vector{Float32: make([]float32, 1), Int64: make([]int64, 2)}
	for cause, terms := range map[string]tensor.Terms{
		"needs a Folder":   {},
		"of the 1 shards":  {Float32: stored{{1}}},
		"0 has length 1, ": {Float32: stored{{1}}, Int64: [][]int64{{1}}},
	} {
		if err := Alone(1).Sum(t.Context(), 0, sum, terms); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if Alone(0).Sum(t.Context(), 0, tensor.Vector{}, tensor.Terms{}) == nil {
		t.Error("no shards were summed")
	}
}

// Rank 1 never reads, so rank 0 is stopped with more written than any socket holds.
func TestStoppingASumThatIsBlocked(t *testing.T) {
	const length = 4 << 20
	for name, endpoints := range transports {
		for _, want := range []error{context.Canceled, errRingClosed, errUnfinished} {
			ring := joinAll(t, name, endpoints(t, 2), 1, 1)[0]
			ctx, cancel := context.WithCancel(t.Context())
			sum := tensor.Vector{Float32: make([]float32, length)}
			terms := tensor.Terms{Float32: folderFunc(func(block []float32, offset int, _ tensor.Run, _ bool) {
				switch {
				case offset+2*len(block) < length:
				case errors.Is(want, context.Canceled):
					time.AfterFunc(5*time.Millisecond, cancel)
				case errors.Is(want, errRingClosed):
					time.AfterFunc(5*time.Millisecond, func() { _ = ring.Close() })
				default:
					panic("in the model")
				}
			})}
			func() {
				defer func() { _ = recover() }()
				wantError(t, ring.Sum(ctx, 0, sum, terms), want)
			}()
			clear(sum.Float32) // the race detector objects if the ring still uses it
			wantError(t, ring.Sum(t.Context(), 0, sum, terms), want)
			cancel()
		}
	}
}

func TestAnEarlierContextHasNoHoldOnALaterSum(t *testing.T) {
	inBubble(t, 2, "", func(t *testing.T, _ *memnet.Network, rings []*Ring) {
		p := newProblem(4, 9, 0, 0)
		wantNoErrors(t, eachRank(2, func(rank int) error {
			ctx, cancel := context.WithCancel(t.Context())
			err := p.solve(ctx, rings[rank], 0)
			cancel()
			return errors.Join(err, p.solve(t.Context(), rings[rank], 1))
		}))
	})
}

// Members close at once, some with a ping on its way to them, while their successors still read.
func TestClosingAfterTheLastSumLosesNothing(t *testing.T) {
	p := newProblem(3, 16*minBlock, 1, 0)
	for name, newEndpoints := range transports {
		endpoints := newEndpoints(t, 3)
		for round := range 5 {
			rings := joinAll(t, fmt.Sprint(name, round), endpoints, 1, 1, 1)
			wantNoErrors(t, eachRank(3, func(rank int) error {
				r := rings[rank]
				defer func() { _ = r.Close() }()
				err := p.solve(t.Context(), r, 0)
				if name != "pipe" && rank == round%3 {
					_, _ = r.out.conn.Write(encodeFrame(header{kind: kindPing, ring: r.id}, nil))
				}
				return err
			}))
		}
	}
}

// With one block, rank 2 is done first, while rank 1 still waits for the sum and pings it.
func TestASuccessorMayFinishAndLeaveFirst(t *testing.T) {
	inBubble(t, 3, testToken, func(t *testing.T, network *memnet.Network, rings []*Ring) {
		p := newProblem(6, 9, 0, 0)
		wantNoErrors(t, eachRank(3, func(rank int) error {
			err := p.solve(t.Context(), rings[rank], 0)
			if rank == 2 {
				_ = rings[2].Close()
				network.Cut("w0", "w1")
				time.AfterFunc(defaultTimeout/2, func() { network.Heal("w0", "w1") })
			}
			return err
		}))
		if !rings[1].out.failed() {
			t.Error("no ping met the closed link")
		}
	})
}

func TestASteadySumAllocatesNothing(t *testing.T) {
	wantNoAllocations(t, joinAll(t, "ring", tcpEndpoints(t, 2), 3, 1))
	wantNoAllocations(t, joinAll(t, "ring", sharingEndpoints(t, 2), 3, 1))
}

func wantNoAllocations(t *testing.T, rings []*Ring) {
	const runs = 50
	p := newProblem(4, twoBlocks, 2, 2)
	wantNoErrors(t, eachRank(2, func(rank int) (err error) {
		ctx, sum, terms := t.Context(), p.vector(), p.terms(rings[rank])
		step := func() { err = rings[rank].Sum(ctx, 0, sum, terms) }
		if rank == 1 {
			for range runs + 1 {
				step()
			}
		} else if allocations := testing.AllocsPerRun(runs, step); allocations != 0 {
			t.Errorf("%v allocations for each sum", allocations)
		}
		return err
	}))
}

// lateReader reads nothing before a given time.
type lateReader struct {
	net.Conn
	from time.Time
}

func (r *lateReader) Read(b []byte) (int, error) {
	time.Sleep(time.Until(r.from))
	_ = r.SetReadDeadline(time.Now().Add(defaultTimeout))
	return r.Conn.Read(b)
}
