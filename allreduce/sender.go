package allreduce

import (
	"net"
	"sync"
	"time"
)

// pingsPerTimeout leaves room for a few pings to be late.
const pingsPerTimeout = 4

// longAgo is a deadline that ends a blocked read or write at once.
var longAgo = time.Unix(1, 0)

// sender is the outgoing end of a link. Sending never blocks: what the socket will not take at once is queued, in
// place. Sum flushes the queue while it is awake, and otherwise leaves it to a goroutine that also pings the idle link.
type sender struct {
	conn     net.Conn
	socket   *socket
	onError  func()
	wake     chan struct{} // for the goroutine: there is a frame
	progress chan struct{} // from the goroutine: it wrote a frame, or failed to
	closing  chan struct{}
	done     chan struct{}

	mu      sync.Mutex
	asleep  int     // calls of beginSleep that have not ended
	queue   []frame // at most three frames for each block of one Sum
	head    int     // the next frame in queue
	writing kind    // of the frame that the goroutine is writing; 0 if none
	sent    uint64  // blocks given to send
	written uint64  // blocks that the connection has taken
	err     error   // once set, nothing more is written
}

type frame struct {
	header  [headerSize]byte
	payload payload
	written int // bytes
}

func (f *frame) unwritten() pieces {
	p := pieces{f.header[:], f.payload[0], f.payload[1], f.payload[2]}
	p.skip(f.written)
	return p
}

func newSender(conn net.Conn, ring uint64, timeout time.Duration, onError func()) *sender {
	s := &sender{
		conn: conn, socket: bareSocket(conn), onError: onError,
		wake: make(chan struct{}, 1), progress: make(chan struct{}, 1),
		closing: make(chan struct{}), done: make(chan struct{}),
	}
	s.socket.stopPacing(conn.RemoteAddr())
	go s.run(ring, timeout/pingsPerTimeout)
	return s
}

// send returns the frame's number. The payload must not change until hasWritten says so.
func (s *sender) send(h *header, p payload) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	if s.head == len(s.queue) {
		s.queue, s.head = s.queue[:0], 0
	}
	s.queue = append(s.queue, frame{payload: p})
	h.encode(&s.queue[len(s.queue)-1].header)
	if s.socket == nil {
		signal(s.wake)
	}
	s.flushLocked()
	return s.sent
}

// flush writes what it can without blocking. It is false if the goroutine has blocks to write, and so needs a core.
func (s *sender) flush() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushLocked()
	return s.writing != kindBlock && (s.socket != nil || s.head == len(s.queue))
}

func (s *sender) flushLocked() {
	for s.head < len(s.queue) && s.writing == 0 && s.err == nil {
		f := &s.queue[s.head]
		rest := f.unwritten()
		if f.written += s.socket.write(&rest); f.written < headerSize+f.payload.size() {
			return
		}
		f.payload = payload{}
		s.head++
		s.written++
	}
}

// beginSleep leaves the queue to the goroutine until endSleep.
func (s *sender) beginSleep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asleep++; s.head < len(s.queue) {
		signal(s.wake)
	}
}

func (s *sender) endSleep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asleep--
}

func (s *sender) hasWritten(number uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written >= number
}

// stuck returns an error if a block will never be written.
// A failed ping alone is no error: the successor may have finished its last Sum and left.
func (s *sender) stuck() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == s.sent {
		return nil
	}
	return s.err
}

// abandon returns once no payload is in use. Pings go on, unless that meant cutting a frame short.
func (s *sender) abandon() {
	s.mu.Lock()
	midFrame := s.writing == kindBlock || s.head < len(s.queue) && s.queue[s.head].written > 0
	s.queue, s.head = nil, 0
	if midFrame {
		s.err = net.ErrClosed
	}
	s.mu.Unlock()
	if midFrame {
		_ = s.conn.SetWriteDeadline(longAgo) // fails only if closed, which ends the write too
		signal(s.wake)
		<-s.done
	}
}

func (s *sender) close() {
	close(s.closing)
	_ = s.conn.Close()
	<-s.done
}

func (s *sender) run(ring uint64, pingEvery time.Duration) {
	defer close(s.done)
	var current, ping frame
	(&header{kind: kindPing, ring: ring}).encode(&ping.header)
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		var filler *frame
		select {
		case <-s.wake:
		case <-ticker.C:
			filler = &ping
		case <-s.closing:
			s.finish(net.ErrClosed)
		}
		for s.take(&current, filler) {
			s.finish(s.write(&current))
			filler = nil
		}
		if s.failed() {
			s.onError()
			return
		}
	}
}

// take claims the connection for the next queued frame or, if there is none, for filler. It leaves
// the queue to a Sum that can flush it, unless a ping is due: that Sum may be computing for a long time.
func (s *sender) take(next, filler *frame) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
	case s.socket != nil && s.asleep == 0 && filler == nil:
	case s.head < len(s.queue):
		*next, s.writing = s.queue[s.head], kindBlock
		s.head++
	case filler != nil:
		*next, s.writing = *filler, kindPing
	}
	return s.writing != 0
}

func (s *sender) write(f *frame) error {
	for _, piece := range f.unwritten() {
		if len(piece) == 0 {
			continue
		}
		if _, err := s.conn.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) finish(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = err
	} else if s.writing == kindBlock {
		s.written++
	}
	s.writing = 0
	signal(s.progress)
}

func (s *sender) failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
