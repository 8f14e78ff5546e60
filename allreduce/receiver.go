package allreduce

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// recordPatience is how long a read that must not wait gives the rest of a TLS record.
const recordPatience = 300 * time.Microsecond

var (
	errSilent      = errors.New("nothing arrived")
	errLeft        = errors.New("the sender closed the link")
	errInterrupted = errors.New("interrupted")
)

// owner is what a receiver asks of the Sum that it reads for.
type owner interface {
	// interrupted reports whether to stop waiting. Whoever makes it true then calls interrupt.
	interrupted() bool
	// outgoing is kept flowing during a wait, since the other members may need it to go on.
	outgoing() *sender
	addWait(time.Duration)
}

// receiver is the incoming end of a link. It has no goroutine: Sum does the reading.
type receiver struct {
	conn         net.Conn
	socket       *socket // if conn is bare
	socketUnder  *socket // if conn is encrypted
	ring         uint64
	owner        owner
	buffer       [headerSize]byte
	buffered     int
	header       header // valid if headerIsNext
	headerIsNext bool
	pings        uint64
	spinner      spinner
}

func newReceiver(conn net.Conn, ring uint64, o owner, spin bool) *receiver {
	r := &receiver{conn: conn, socket: bareSocket(conn), socketUnder: socketUnder(conn), ring: ring, owner: o, spinner: spinner{on: spin}}
	r.socket.setQuiet(true)
	return r
}

// next skips pings up to the header of a block, which stays next until its payload is read.
// It puts up with silence for as long as patience; with none, it returns nil if no block has arrived.
func (r *receiver) next(patience time.Duration) (*header, error) {
	for !r.headerIsNext {
		for r.buffered < headerSize {
			n, err := r.read(&pieces{r.buffer[r.buffered:]}, patience)
			if r.buffered += n; n == 0 {
				return nil, err
			}
		}
		var err error
		switch r.header, err = decodeHeader(&r.buffer); {
		case err != nil:
			return nil, err
		case r.header.ring != r.ring:
			return nil, errors.New("a frame belongs to another ring")
		case r.header.kind == kindBlock:
			r.headerIsNext = true
		case r.header.kind == kindPing:
			r.pings++
		default:
			return nil, fmt.Errorf("a frame is of unknown kind %#x", r.header.kind)
		}
		r.buffered = 0
	}
	return &r.header, nil
}

// readPayload reads the payload of the next block, and any of the following header that comes in the same call.
func (r *receiver) readPayload(into payload, patience time.Duration) error {
	missing := into.size()
	if int(r.header.size) != missing {
		return fmt.Errorf("a frame holds %d bytes, but its block has %d", r.header.size, missing)
	}
	rest := pieces{into[0], into[1], into[2], r.buffer[:]}
	for missing > 0 {
		n, err := r.read(&rest, patience)
		if n == 0 {
			return err
		}
		rest.skip(n)
		missing -= n
	}
	r.buffered, r.headerIsNext = -missing, false
	if into.checksum() != r.header.checksum {
		return errCorrupt
	}
	return nil
}

// isAlive reads the pings that have arrived. It is false only if there are none, and nothing else has happened.
func (r *receiver) isAlive(patience time.Duration) bool {
	before := r.pings
	_, err := r.next(patience)
	return r.pings > before || !errors.Is(err, errSilent)
}

// read returns some bytes or an error; or, with no patience, perhaps neither.
func (r *receiver) read(into *pieces, patience time.Duration) (int, error) {
	out := r.owner.outgoing()
	out.flush()
	n, healthy := r.socket.read(into)
	if n > 0 {
		return n, nil
	}
	if patience == 0 {
		if !r.socketUnder.readable() {
			return 0, nil
		}
		// The rest of a TLS record may still be on its way. An error will recur in the next read.
		n, _ = r.readBlocking(into.first(), time.Now().Add(recordPatience))
		return n, nil
	}
	start := time.Now()
	defer func() { r.owner.addWait(time.Since(start)) }()
	if healthy && r.spinner.spin(out, func() bool {
		n, healthy = r.socket.read(into)
		return n > 0 || !healthy
	}) && n > 0 {
		return n, nil
	}
	n, err := r.readBlocking(into.first(), start.Add(patience))
	if errors.Is(err, errSilent) {
		err = fmt.Errorf("%w for %v", err, patience)
	}
	return n, err
}

func (r *receiver) readBlocking(into []byte, deadline time.Time) (int, error) {
	r.socket.setQuiet(false)
	defer r.socket.setQuiet(true)
	r.owner.outgoing().beginSleep()
	defer r.owner.outgoing().endSleep()
	for {
		_ = r.conn.SetReadDeadline(deadline) // fails only if closed, which Read reports
		if r.owner.interrupted() {           // asked second, so that the new deadline hides no interrupt
			return 0, errInterrupted
		}
		n, err := r.conn.Read(into)
		switch {
		case n > 0:
			return n, nil
		case errors.Is(err, io.EOF):
			return 0, errLeft
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			return 0, err
		case !time.Now().Before(deadline):
			return 0, errSilent
		}
	}
}

// interrupt makes a blocked read ask its owner again. Any goroutine may call it.
func (r *receiver) interrupt() { _ = r.conn.SetReadDeadline(longAgo) }
