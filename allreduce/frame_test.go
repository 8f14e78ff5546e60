package allreduce

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

func encodeFrame(h header, body []byte) []byte {
	var b [headerSize]byte
	h.encode(&b)
	return append(b[:], body...)
}

// replay reads from a recording, and discards what is written.
type replay struct {
	net.Conn
	recording io.Reader
}

func (r replay) Read(b []byte) (int, error)     { return r.recording.Read(b) }
func (replay) Write(b []byte) (int, error)      { return len(b), nil }
func (replay) Close() error                     { return nil }
func (replay) RemoteAddr() net.Addr             { return nil }
func (replay) SetReadDeadline(time.Time) error  { return nil }
func (replay) SetWriteDeadline(time.Time) error { return nil }

// FuzzFrames plays a stream to rank 1 of 2. Its second frame has a valid header checksum
// whatever its fields are, so the fuzzer reaches the checks behind that checksum too.
func FuzzFrames(f *testing.F) {
	plan := Plan{Name: "ring", Members: []Member{{"a", 1}, {"b", 1}}, Rank: 1, Timeout: time.Minute}
	body := raw.Bytes([]float32{1, 2})
	good := header{kind: kindBlock, size: 8, ring: plan.id(), call: call{lengths: [3]uint64{2}}, hop: 1, checksum: (&payload{body}).checksum()}
	ping := encodeFrame(header{kind: kindPing, ring: plan.id()}, nil)
	for _, change := range []func(*header){
		func(*header) {},
		func(h *header) { h.kind = kindHello },
		func(h *header) { h.size = 1<<32 - 1 },
		func(h *header) { h.ring++ },
		func(h *header) { h.block = 1 << 31 },
		func(h *header) { h.hop = 3 },
	} {
		h := good
		change(&h)
		f.Add(ping, uint32(h.kind), h.size, h.ring, h.block, h.hop, body)
	}
	f.Add([]byte("GET / HTTP/1.1\r\n"), uint32(kindBlock), good.size, good.ring, good.block, good.hop, body[:5])

	f.Fuzz(func(t *testing.T, before []byte, k, size uint32, id uint64, block, hop uint32, after []byte) {
		h := good
		h.kind, h.size, h.ring, h.block, h.hop = kind(k), size, id, block, hop
		stream := append(bytes.Clone(before), encodeFrame(h, after)...)
		ring := newRing(plan)
		ring.setIncoming(replay{recording: bytes.NewReader(stream)})
		ring.setOutgoing(replay{})
		defer func() { _ = ring.Close() }()

		sum := make([]float32, 2)
		err := ring.Sum(t.Context(), 0, tensor.Vector{Float32: sum}, tensor.Terms{Float32: stored{{10, 20}}})
		_, isLinkError := errors.AsType[*LinkError](err)
		valid := encodeFrame(good, body)
		switch {
		case err == nil && (!bytes.Contains(stream, valid) || sum[0] != 11 || sum[1] != 22):
			t.Errorf("a bad stream gave the sum %v", sum)
		case err != nil && (!isLinkError || bytes.HasPrefix(bytes.TrimPrefix(stream, ping), valid)):
			t.Errorf("got %v", err)
		}
	})
}
