package allreduce

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"
)

const headerSize = 96

// kind is a frame's first word. It holds the wire format's version too.
type kind uint32

const (
	kindHello kind = 1<<8 + iota // opens a link; its checksum field is the plan's layout, and its payload may offer memory
	kindPing
	kindBlock
)

var errCorrupt = errors.New("a frame was corrupted on the way")

// call names one Sum. All members must agree on it.
type call struct {
	step    int64
	reduce  uint64    // Sums on this ring before this one
	lengths [3]uint64 // of the float32, float64 and int64 parts
	rounded uint64    // float32 elements that travel as bfloat16
}

func (c call) String() string {
	return fmt.Sprintf("reduce %d of step %d, on %d float32, %d float64 and %d int64, with %d rounded to bfloat16",
		c.reduce, c.step, c.lengths[0], c.lengths[1], c.lengths[2], c.rounded)
}

// header starts every frame. On the wire it is little-endian, and ends with a checksum of its own.
type header struct {
	kind     kind
	size     uint32 // of the payload, in bytes
	ring     uint64
	call     call
	block    uint32
	hop      uint32
	checksum uint64 // of the payload
	// leastWait is the least that a member waited in the Sum before, of those that the sender has heard of.
	leastWait time.Duration
}

func (h *header) encode(b *[headerSize]byte) {
	words := [...]uint64{
		uint64(h.kind) | uint64(h.size)<<32,
		h.ring,
		uint64(h.call.step), h.call.reduce, h.call.lengths[0], h.call.lengths[1], h.call.lengths[2],
		uint64(h.block) | uint64(h.hop)<<32,
		h.checksum,
		h.call.rounded,
		uint64(h.leastWait),
	}
	for i, word := range words {
		binary.LittleEndian.PutUint64(b[8*i:], word)
	}
	binary.LittleEndian.PutUint64(b[headerSize-8:], xxh3.Hash(b[:headerSize-8]))
}

func decodeHeader(b *[headerSize]byte) (header, error) {
	var w [headerSize / 8]uint64
	for i := range w {
		w[i] = binary.LittleEndian.Uint64(b[8*i:])
	}
	if w[len(w)-1] != xxh3.Hash(b[:headerSize-8]) {
		return header{}, errCorrupt
	}
	return header{
		kind: kind(w[0]), size: uint32(w[0] >> 32),
		ring:  w[1],
		call:  call{int64(w[2]), w[3], [3]uint64(w[4:7]), w[9]},
		block: uint32(w[7]), hop: uint32(w[7] >> 32),
		checksum: w[8], leastWait: time.Duration(w[10]),
	}, nil
}

// payload is one block of each part of a vector, in place.
type payload [3][]byte

func (p *payload) size() int { return len(p[0]) + len(p[1]) + len(p[2]) }

func (p *payload) checksum() (sum uint64) {
	for _, part := range p {
		sum = 31*sum + xxh3.Hash(part)
	}
	return sum
}

// pieces are the stretches of memory that one read or write covers: a payload and a header.
type pieces [4][]byte

// skip drops the first n bytes.
func (p *pieces) skip(n int) {
	for i, piece := range p {
		done := min(n, len(piece))
		p[i], n = piece[done:], n-done
	}
}

// first returns the first piece that is not empty.
func (p *pieces) first() []byte {
	for _, piece := range p {
		if len(piece) > 0 {
			return piece
		}
	}
	return nil
}
