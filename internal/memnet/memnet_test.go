package memnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

const latency = time.Millisecond

// pair is a connection from host a to a listener on b:7000.
type pair struct {
	*Network
	listener net.Listener
	a, b     net.Conn
}

func withPair(t *testing.T, test func(p pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Network: New(latency)}
		p.listener = must(p.Host("b").Listen(":7000"))
		p.a = must(p.Host("a").Dial(t.Context(), "b:7000"))
		p.b = must(p.listener.Accept())
		test(p)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// readWithin returns what arrives in a second, and what ended the reading.
func readWithin(c net.Conn) (string, error) {
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	b, err := io.ReadAll(c)
	return string(b), err
}

func wantRead(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	if got, err := readWithin(c); got != want || !errors.Is(err, wantErr) {
		t.Errorf("read %q and %v, want %q and %v", got, err, want, wantErr)
	}
}

func wantDial(t *testing.T, from *Host, to string, want error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := from.Dial(ctx, to); !errors.Is(err, want) {
		t.Errorf("dialing %s gave %v, want %v", to, err, want)
	}
}

func wantStruck(t *testing.T, f *Fault, want bool) {
	t.Helper()
	if f.Struck() != want {
		t.Errorf("struck is %v", !want)
	}
}

func TestBytesArriveInOrderAfterTheLatency(t *testing.T) {
	withPair(t, func(p pair) {
		sent := make([]byte, 3*bufferSize)
		must(rand.NewChaCha8([32]byte{}).Read(sent))
		start := time.Now()
		go func() {
			must(p.a.Write(sent))
			_ = p.a.Close()
		}()
		if got := must(io.ReadAll(p.b)); !bytes.Equal(got, sent) {
			t.Error("other bytes arrived")
		}
		if took := time.Since(start); took != 3*latency {
			t.Errorf("three buffers took %v", took)
		}
		if _, err := p.b.Write([]byte{1}); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("writing to a closed peer gave %v", err)
		}
		if _ = p.b.Close(); len(p.streams) != 0 {
			t.Error("a closed connection is remembered")
		}
	})
}

func TestAFullBufferBlocksUntilTheDeadline(t *testing.T) {
	withPair(t, func(p pair) {
		time.AfterFunc(time.Hour, func() { _ = p.a.SetDeadline(time.Now()) })
		if n, err := p.a.Write(make([]byte, bufferSize+1)); n != bufferSize || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d bytes, with %v", n, err)
		}
	})
}

func TestAddresses(t *testing.T) {
	withPair(t, func(p pair) {
		if p.a.RemoteAddr().String() != "b:7000" || p.b.RemoteAddr() != p.a.LocalAddr() {
			t.Errorf("the ends see %v and %v", p.a.RemoteAddr(), p.b.RemoteAddr())
		}
		if _, err := p.Host("b").Listen("b:7000"); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("listening twice gave %v", err)
		}
		wantDial(t, p.Host("a"), must(p.Host("b").Listen(":0")).Addr().String(), nil)
		wantDial(t, p.Host("a"), "b:1", syscall.ECONNREFUSED)
		wantDial(t, p.Host("a"), "c:1", os.ErrNotExist)
	})
}

func TestKill(t *testing.T) {
	withPair(t, func(p pair) {
		old := p.Host("b")
		wantStruck(t, p.Host("idle").Kill(), false)
		wantStruck(t, old.Kill(), true)
		wantRead(t, p.a, "", syscall.ECONNRESET)
		wantRead(t, p.b, "", syscall.ECONNRESET)
		if _, err := p.listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept gave %v", err)
		}
		wantDial(t, p.Host("a"), "b:7000", syscall.ECONNREFUSED)
		must(p.Host("b").Listen(":7000"))
		wantDial(t, p.Host("a"), "b:7000", nil)
		wantDial(t, old, "b:7000", net.ErrClosed)
	})
}

func TestCutHoldsOneDirection(t *testing.T) {
	withPair(t, func(p pair) {
		cut := p.Cut("a", "b")
		must(p.b.Write([]byte("back")))
		wantRead(t, p.a, "back", os.ErrDeadlineExceeded)
		wantStruck(t, cut, false)
		must(p.a.Write([]byte("late")))
		_ = p.a.Close()
		wantRead(t, p.b, "", os.ErrDeadlineExceeded)
		wantStruck(t, cut, true)
		wantDial(t, p.Host("a"), "b:7000", context.DeadlineExceeded)
		time.AfterFunc(time.Second/2, func() { p.Heal("a", "b") })
		wantRead(t, p.b, "late", nil)
	})
}

func TestFreezeHoldsBothDirections(t *testing.T) {
	withPair(t, func(p pair) {
		freeze := p.Host("b").Freeze()
		must(p.a.Write([]byte("in")))
		must(p.b.Write([]byte("out")))
		wantRead(t, p.a, "", os.ErrDeadlineExceeded)
		wantRead(t, p.b, "", os.ErrDeadlineExceeded)
		wantStruck(t, freeze, true)
		time.AfterFunc(time.Second/2, p.Host("b").Thaw)
		wantDial(t, p.Host("a"), "b:7000", nil)
		wantRead(t, p.a, "out", os.ErrDeadlineExceeded)
		wantRead(t, p.b, "in", os.ErrDeadlineExceeded)
	})
}

func TestReset(t *testing.T) {
	withPair(t, func(p pair) {
		must(p.a.Write([]byte("lost")))
		wantStruck(t, p.Reset("a", "c"), false)
		wantStruck(t, p.Reset("b", "a"), true)
		wantRead(t, p.a, "", syscall.ECONNRESET)
		wantRead(t, p.b, "", syscall.ECONNRESET)
		if _, err := p.a.Write([]byte{1}); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("Write gave %v", err)
		}
	})
}

func TestFlip(t *testing.T) {
	withPair(t, func(p pair) {
		flip := p.Flip("a", "b", 3*8+5)
		must(p.a.Write([]byte("abc")))
		wantStruck(t, flip, false)
		must(p.a.Write([]byte("def")))
		must(p.a.Write([]byte("ghi")))
		wantStruck(t, flip, true)
		wantRead(t, p.b, "abcDefghi", os.ErrDeadlineExceeded)
	})
}
