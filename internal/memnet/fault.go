package memnet

import (
	"slices"
	"sync/atomic"
)

// Fault is something done to the network.
type Fault struct {
	from, to string // hosts, for a cut or a flip
	struck   atomic.Bool
}

// Struck reports whether the fault has so far touched any traffic: broken
// a connection or listener, held up a read or a dial, or changed a byte.
func (f *Fault) Struck() bool { return f.struck.Load() }

func (f *Fault) strikeIf(touched bool) {
	if touched {
		f.struck.Store(true)
	}
}

func (f *Fault) covers(from, to string) bool { return f.from == from && f.to == to }

// Kill resets the host's connections and closes its listeners. It can listen
// and dial no more; Network.Host then starts a new one of the same name.
func (h *Host) Kill() *Fault {
	n, f := h.network, new(Fault)
	n.mu.Lock()
	defer n.mu.Unlock()
	h.dead, h.freeze = true, nil
	for _, s := range n.streams {
		f.strikeIf((s.from == h || s.to == h) && s.reset())
	}
	for _, l := range h.listeners {
		f.strikeIf(true)
		l.close()
	}
	n.wakeAll()
	return f
}

// Freeze holds up all traffic to and from the host until Thaw. Its goroutines and timers run on.
func (h *Host) Freeze() *Fault {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	if h.freeze == nil {
		h.freeze = new(Fault)
	}
	return h.freeze
}

// Thaw undoes Freeze.
func (h *Host) Thaw() {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.freeze = nil
	h.network.wakeAll()
}

// Cut silently holds up what one host sends another until Heal. Dials between them hang, either way.
func (n *Network) Cut(from, to string) *Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := &Fault{from: from, to: to}
	n.cuts = append(n.cuts, f)
	return f
}

// Heal undoes every Cut of that direction.
func (n *Network) Heal(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = slices.DeleteFunc(n.cuts, func(f *Fault) bool { return f.covers(from, to) })
	n.wakeAll()
}

// heldUp is asked when something is waiting to travel, so the faults in its way have struck.
func (n *Network) heldUp(from, to *Host) (held bool) {
	hold := func(f *Fault) {
		if f != nil {
			held = true
			f.strikeIf(true)
		}
	}
	hold(from.freeze)
	hold(to.freeze)
	for _, f := range n.cuts {
		if f.covers(from.name, to.name) {
			hold(f)
		}
	}
	return held
}

// Reset breaks every connection between two hosts, and loses the bytes in flight.
func (n *Network) Reset(a, b string) *Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := &Fault{from: a, to: b}
	for _, s := range n.streams {
		f.strikeIf((f.covers(s.from.name, s.to.name) || f.covers(s.to.name, s.from.name)) && s.reset())
	}
	return f
}

type flip struct {
	Fault
	bit int // counted from the next byte sent
}

// Flip inverts one bit, counted from 0, of what one host sends another from now on, over all their connections.
func (n *Network) Flip(from, to string, bit int) *Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	f := &flip{Fault{from: from, to: to}, bit}
	n.flips = append(n.flips, f)
	return &f.Fault
}

func (n *Network) corrupt(s *stream, data []byte) {
	for _, f := range n.flips {
		if !f.covers(s.from.name, s.to.name) {
			continue
		}
		if f.bit < 8*len(data) {
			data[f.bit/8] ^= 1 << (f.bit % 8)
			f.strikeIf(true)
		}
		f.bit -= 8 * len(data)
	}
	n.flips = slices.DeleteFunc(n.flips, (*flip).Struck)
}
