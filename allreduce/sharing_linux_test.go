package allreduce

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/allreduce/internal/shm"
	"github.com/lockstep/lockstep/internal/memnet"
)

// overflowing is a length whose blocks fill a link's memory.
const overflowing = 3 * shm.Capacity / 4

// wantShared checks both ends of the link that leaves each rank.
func wantShared(t *testing.T, rings []*Ring, want ...bool) {
	t.Helper()
	for rank, r := range rings {
		_, out := r.out.conn.(*shm.Conn)
		_, in := rings[r.plan.successor()].in.conn.(*shm.Conn)
		if out != want[rank] || in != want[rank] {
			t.Errorf("the link from rank %d is shared at its sender: %v, and at its receiver: %v; want %v", rank, out, in, want[rank])
		}
	}
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func TestEachLinkChoosesForItself(t *testing.T) {
	endpoints := sharingEndpoints(t, 2)
	t.Setenv(sharingVariable, "Off")
	endpoints = append(endpoints, sharingEndpoints(t, 1)...)
	for _, e := range endpoints {
		e.Warn = func(err error) { t.Error(err) }
	}
	rings := joinAll(t, "ring", endpoints, 1, 1, 1)
	wantShared(t, rings, true, false, false)
	newProblem(3, overflowing, 3, 2).solveOnAll(t, rings, 0)

	t.Setenv(sharingVariable, "of")
	if _, err := Listen("127.0.0.1:0", testToken); err == nil || !strings.Contains(err.Error(), "on or off") {
		t.Errorf("got %v", err)
	}
}

func TestSimulatedLinksAreNeverShared(t *testing.T) {
	for _, endpoints := range [][]*Endpoint{pipeEndpoints(t, 2), memnetEndpoints(t, memnet.New(0), 2, testToken)} {
		wantShared(t, joinAll(t, "ring", endpoints, 1, 1), false, false)
	}
}

// Linux holds a process's shared memory to its limit on the size of files.
func TestTooLittleMemoryMeansTCPAndOneWarning(t *testing.T) {
	var limit syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: shm.Capacity, Max: limit.Max}))
	defer func() { must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()

	endpoints, p := sharingEndpoints(t, 2), newProblem(2, twoBlocks, 1, 1)
	var warnings []error
	endpoints[0].Warn = func(err error) { warnings = append(warnings, err) }
	for generation := range 3 {
		rings := joinAll(t, fmt.Sprint(generation), endpoints, 1, 1)
		wantShared(t, rings, false, false)
		p.solveOnAll(t, rings, 0)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0].Error(), "use TCP") {
		t.Fatalf("the warnings are %v", warnings)
	}
	wantError(t, warnings[0], syscall.EFBIG)
}

func TestSharedFramesAreChecksummed(t *testing.T) {
	rings, body := joinAll(t, "ring", sharingEndpoints(t, 2), 1, 1), make([]byte, 4)
	wantShared(t, rings, true, true)
	h := header{kind: kindBlock, size: 4, ring: rings[0].id, call: call{lengths: [3]uint64{1}}, hop: 1, checksum: (&payload{body}).checksum()}
	body[2] ^= 1
	must(rings[0].out.conn.Write(encodeFrame(h, body)))
	wantLinkError(t, newProblem(2, 1, 0, 0).solve(t.Context(), rings[1], 0), 0, 1, "corrupted")
}

// sumUntilError signals a partner process in the middle of its sums.
func sumUntilError(t *testing.T, kib int, fault syscall.Signal) (err error) {
	partner, ring, sum := joinPartner(t, kib)
	if _, shared := ring.in.conn.(*shm.Conn); !shared {
		t.Fatal("two processes on one host share no memory")
	}
	must(0, sum())
	time.AfterFunc(time.Millisecond, func() { _ = partner.Signal(fault) })
	for err == nil {
		err = sum()
	}
	return err
}

func TestAKilledProcessIsNoticedWithNoTimeout(t *testing.T) {
	for _, kib := range []int{4, 16 << 10} {
		if err := sumUntilError(t, kib, syscall.SIGKILL); !strings.Contains(err.Error(), "closed the link") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAFrozenProcessIsWaitedForWithNoCPU(t *testing.T) {
	used := func() time.Duration {
		var usage syscall.Rusage
		must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	wantLinkError(t, sumUntilError(t, 8<<10, syscall.SIGSTOP), 1, 0, "nothing arrived for 2s")
	if cpu := used() - before; cpu > defaultTimeout/2 {
		t.Errorf("the wait used %v of CPU", cpu)
	}
}

// Every third generation is cancelled at some point of forming, and every third is closed at some point of a sum.
func TestGenerationsOfSharedMemoryLeaveNothing(t *testing.T) {
	endpoints, p := make([]*Endpoint, 2), newProblem(2, 9, 0, 0)
	for i := range endpoints {
		endpoints[i] = endpointOn(t, must(net.Listen("tcp", "127.0.0.1:0")), dialTCP, "")
		endpoints[i].Warn = func(err error) { t.Error(err) }
	}
	mappings := func() int { return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "lockstep-ring") }
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	before := descriptors()
	first := joinAll(t, "first", endpoints, 1, 1)
	if mappings() != 4 {
		t.Fatalf("a ring of two has %d mappings", mappings())
	}
	closeAll(first)
	for generation := range 1200 {
		ctx, cancel := context.WithCancel(t.Context())
		delay := time.Duration(generation%100) * 10 * time.Microsecond
		if generation%3 == 1 {
			time.AfterFunc(delay, cancel)
		}
		errs := eachRank(2, func(rank int) error {
			ring, err := endpoints[rank].Join(ctx, planFor(fmt.Sprint(generation), endpoints, oneEach, rank))
			if err != nil {
				return err
			}
			defer func() { _ = ring.Close() }()
			if err = p.solve(ctx, ring, 0); generation%3 == 2 {
				closed := make(chan error)
				time.AfterFunc(delay/4, func() { closed <- ring.Close() })
				for p.solve(ctx, ring, 0) == nil {
					continue
				}
				return <-closed
			}
			return err
		})
		if cancel(); generation%3 != 1 {
			wantNoErrors(t, errs)
		}
	}
	for _, e := range endpoints {
		_ = e.Close()
	}
	if mappings() != 0 || descriptors() > before {
		t.Errorf("%d mappings are left, and descriptors went from %d to %d", mappings(), before, descriptors())
	}
}
