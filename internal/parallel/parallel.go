// Package parallel spreads a loop over threads, quickly enough for loops that
// take only some microseconds.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls fn(i, thread) for each i in [0, n), on up to the given number of
// threads, the caller's among them. Calls that overlap have different values
// of thread, all below threads. A panic in fn is raised in the caller, once no
// call is running. For is safe for concurrent and nested use.
//
// For allocates nothing, but a closure passed to it escapes. On a hot path,
// make the closure once and keep it.
func For(threads, n int, fn func(i, thread int)) {
	threads = min(threads, n)
	if threads <= 1 {
		for i := range n {
			fn(i, 0)
		}
		return
	}
	c := hire(threads - 1)
	c.fn, c.n = fn, int64(n)
	c.next.Store(0)
	for _, h := range c.helpers[:threads-1] {
		h.offer()
	}
	c.work(0)
	for _, h := range c.helpers[:threads-1] {
		h.wait()
	}
	failure := c.failure.Swap(nil)
	c.release()
	if failure != nil {
		panic(*failure)
	}
}

// A crew serves one call of For at a time.
type crew struct {
	fn      func(i, thread int)
	n       int64
	next    atomic.Int64
	failure atomic.Pointer[any]
	helpers []*helper
}

// free is a stack and no sync.Pool, so that the next loop gets the helpers that are still awake.
var free struct {
	sync.Mutex
	crews []*crew
}

func hire(helpers int) *crew {
	free.Lock()
	defer free.Unlock()
	if len(free.crews) == 0 {
		free.crews = append(free.crews, new(crew))
	}
	c := free.crews[len(free.crews)-1]
	free.crews = free.crews[:len(free.crews)-1]
	for len(c.helpers) < helpers {
		h := &helper{crew: c, thread: len(c.helpers) + 1}
		h.start = h.run
		c.helpers = append(c.helpers, h)
	}
	return c
}

func (c *crew) release() {
	c.fn = nil
	free.Lock()
	defer free.Unlock()
	free.crews = append(free.crews, c)
}

func (c *crew) work(thread int) {
	defer func() {
		if r := recover(); r != nil {
			failure := r // only this copy escapes
			c.failure.CompareAndSwap(nil, &failure)
		}
	}()
	for i := c.next.Add(1) - 1; i < c.n; i = c.next.Add(1) - 1 {
		c.fn(int(i), thread)
	}
}

// The states of a helper.
const (
	gone int32 = iota // it has no goroutine
	idle
	offered
	working
)

// A helper's goroutine spins briefly for the next loop, because waking a thread
// takes as long as a small loop. Then it ends, so nothing needs closing.
type helper struct {
	crew   *crew
	thread int
	start  func() // run, bound once: `go h.run()` would allocate
	state  atomic.Int32
	busy   sync.Mutex // held while working
}

func (h *helper) offer() {
	if h.state.Swap(offered) == gone {
		go h.start()
	}
}

func (h *helper) run() {
	for {
		h.spinWhile(idle)
		if h.state.CompareAndSwap(idle, gone) {
			return
		}
		h.busy.Lock()
		if h.state.CompareAndSwap(offered, working) {
			h.crew.work(h.thread)
			h.state.Store(idle)
		}
		h.busy.Unlock()
	}
}

// wait withdraws an offer that was not taken, so a helper without a core delays nobody.
func (h *helper) wait() {
	if h.state.CompareAndSwap(offered, idle) || h.spinWhile(working) {
		return
	}
	h.busy.Lock()
	defer h.busy.Unlock()
}

// spinWhile reports whether the state changed within some tens of microseconds.
func (h *helper) spinWhile(state int32) bool {
	const rounds, loads = 32, 4096
	for range rounds {
		for range loads {
			if h.state.Load() != state {
				return true
			}
		}
		runtime.Gosched()
	}
	return false
}
