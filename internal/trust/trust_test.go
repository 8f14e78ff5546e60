package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lockstep/lockstep/internal/memnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "a token that is long enough"

var key = must(NewKey(token))

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func loopback() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// serve greets each caller with its channel's name at once, as a gRPC server speaks first, and then echoes.
func serve(t testing.TB, k *Key, l net.Listener) *Port {
	port := must(k.Serve(l, "control", "ring"))
	t.Cleanup(func() { _ = port.Close() })
	for _, name := range []string{"control", "ring"} {
		go func() {
			for {
				conn, err := port.Channel(name).Accept()
				if err != nil {
					return
				}
				go func() {
					_, _ = io.WriteString(conn, name)
					_, _ = io.Copy(conn, struct{ io.Reader }{conn})
					_ = conn.Close()
				}()
			}
		}()
	}
	return port
}

// talk returns the closed connection, once the channel has greeted and echoed.
func talk(t testing.TB, k *Key, dial Dialer, address, channel string) net.Conn {
	t.Helper()
	conn, err := k.Dial(t.Context(), dial, address, channel)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	go func() { _, _ = io.WriteString(conn, " in the clear") }()
	want := channel + " in the clear"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q and %v, want %q", got, err, want)
	}
	return conn
}

// wantRefusal also checks that the error is none of the other kinds, and holds no token.
func wantRefusal(t *testing.T, k *Key, dial Dialer, address, channel string, want error) {
	t.Helper()
	_, err := k.Dial(t.Context(), dial, address, channel)
	for _, kind := range []error{want, ErrWrongToken, ErrShortToken, errNotLockstep} {
		if errors.Is(err, kind) != errors.Is(want, kind) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	if text := err.Error(); strings.Contains(text, token) || !strings.Contains(text, address) {
		t.Errorf("%q must name the address and not the token", text)
	}
}

func TestLoopbackDropsToBareTCPAndLosesNoBytes(t *testing.T) {
	address := serve(t, must(NewKey("x")), loopback()).Addr().String()
	k := must(NewKey("x"))
	for i := range 100 {
		if conn, ok := talk(t, k, nil, address, []string{"control", "ring"}[i%2]).(*net.TCPConn); !ok || conn.RemoteAddr().String() != address {
			t.Fatalf("got %v", conn)
		}
	}
}

// tapped hides that a connection is loopback TCP, as a proxy would, and records what it reads.
type tapped struct {
	net.Conn
	heard *bytes.Buffer
}

func (c tapped) Read(b []byte) (int, error) { return io.TeeReader(c.Conn, c.heard).Read(b) }

type listenerFunc struct {
	net.Listener
	accept func() (net.Conn, error)
}

func (l listenerFunc) Accept() (net.Conn, error) { return l.accept() }

func TestTLSStaysOnUnlessBothEndsSeeLoopback(t *testing.T) {
	heard := new(bytes.Buffer)
	address := serve(t, key, loopback()).Addr().String()
	talk(t, key, func(ctx context.Context, address string) (net.Conn, error) {
		return tapped{must(dialTCP(ctx, address)), heard}, nil
	}, address, "ring")
	if heard.Len() == 0 || strings.Contains(heard.String(), "in the clear") {
		t.Errorf("the wire carried %q", heard)
	}

	l := loopback()
	serve(t, key, listenerFunc{l, func() (net.Conn, error) {
		conn, err := l.Accept()
		return tapped{conn, new(bytes.Buffer)}, err
	}})
	if conn, ok := talk(t, key, nil, l.Addr().String(), "ring").(encrypted); !ok || conn.RemoteAddr().String() != l.Addr().String() {
		t.Errorf("got %v", conn)
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	port := serve(t, key, loopback())
	address := port.Addr().String()
	wantRefusal(t, must(NewKey(token+"!")), nil, address, "ring", ErrWrongToken)
	wantRefusal(t, key, nil, address, "state", errNotLockstep)
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		web := start(http.NotFoundHandler())
		wantRefusal(t, key, nil, web.Listener.Addr().String(), "ring", errNotLockstep)
		web.Close()
	}
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New(0).Host("a")
		wantRefusal(t, key, host.Dial, "a:1", "ring", syscall.ECONNREFUSED)
		must(host.Listen(":1"))
		wantRefusal(t, key, host.Dial, "a:1", "ring", os.ErrDeadlineExceeded)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := key.Dial(ctx, host.Dial, "a:1", "ring"); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled dial gave %v", err)
		}
	})
}

// The caller here has another token, but does not mind the server's.
func TestTheServerChecksTheTokenToo(t *testing.T) {
	careless := must(NewKey("another token"))
	careless.public = key.public
	if _, err := careless.Dial(t.Context(), nil, serve(t, key, loopback()).Addr().String(), "ring"); err == nil {
		t.Error("a caller with another token was accepted")
	}
}

func TestShortTokensStayOnLoopback(t *testing.T) {
	if _, err := NewKey(""); err == nil {
		t.Error("an empty token was accepted")
	}
	if must(NewKey(NewToken())).short || NewToken() == must(NewToken(), nil) {
		t.Error("new tokens are short or repeat")
	}
	short, host := must(NewKey(strings.Repeat("é", minTokenLength-1))), memnet.New(0).Host("a")
	if _, err := short.Serve(must(host.Listen(":1")), "ring"); !errors.Is(err, ErrShortToken) {
		t.Errorf("Serve gave %v", err)
	}
	serve(t, key, must(host.Listen(":1")))
	wantRefusal(t, short, host.Dial, "a:1", "ring", ErrShortToken)
	wantRefusal(t, short, host.Dial, "192.0.2.1:1", "ring", ErrShortToken)
}

func TestOverAPipeOnAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, pipes := memnet.New(0).Host("a"), make(chan net.Conn, 1)
		l := must(host.Listen(":1"))
		serve(t, key, listenerFunc{l, func() (net.Conn, error) {
			if _, err := l.Accept(); err != nil {
				return nil, err
			}
			return <-pipes, nil
		}})
		dial := func(ctx context.Context, address string) (net.Conn, error) {
			near, far := net.Pipe()
			pipes <- far
			_, err := host.Dial(ctx, address)
			return near, err
		}
		start := time.Now()
		talk(t, key, dial, "a:1", "ring")
		wantRefusal(t, must(NewKey(token+"!")), dial, "a:1", "ring", ErrWrongToken)
		if time.Since(start) != 0 {
			t.Errorf("something waited %v for a deadline", time.Since(start))
		}
	})
}

func TestGarbageAndSilenceHoldUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New(0).Host("a")
		port := serve(t, key, must(host.Listen(":1")))
		lasting := must(key.Dial(t.Context(), host.Dial, "a:1", "ring"))
		defer func() { _ = lasting.Close() }()
		start := time.Now()
		noise := make([]net.Conn, 6*maxPending)
		for i := range noise {
			noise[i] = must(host.Dial(t.Context(), "a:1"))
			_, _ = io.WriteString(noise[i], []string{"", "\x16\x03", "GET / HTTP/1.1\r\n\r\n", "\x16\x03\x01\xff\xff"}[i%4])
		}
		talk(t, key, host.Dial, "a:1", "control")
		if synctest.Wait(); time.Since(start) != 0 || len(port.pending) > maxPending {
			t.Errorf("an honest caller waited %v, with %d pending", time.Since(start), len(port.pending))
		}
		for _, conn := range noise {
			must(io.ReadAll(conn))
		}
		if time.Since(start) != handshakeTimeout {
			t.Errorf("the last was closed after %v", time.Since(start))
		}
		time.Sleep(time.Hour)
		must(io.WriteString(lasting, "no deadline is left behind"))
		must(io.ReadFull(lasting, make([]byte, 10)))
	})
}

func TestAnExpectedCrowdIsNotTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := memnet.New(0).Host("a")
		serve(t, key, must(host.Listen(":1"))).Expect(maxPending)
		first := must(host.Dial(t.Context(), "a:1"))
		for range 2*maxPending - 1 {
			must(host.Dial(t.Context(), "a:1"))
		}
		synctest.Wait()
		talk(t, key, func(context.Context, string) (net.Conn, error) { return first, nil }, "a:1", "ring")
	})
}

func TestThePortOutlastsAcceptErrorsAndClosedChannels(t *testing.T) {
	l, failures := loopback(), 0
	port := serve(t, key, listenerFunc{l, func() (net.Conn, error) {
		if failures++; failures < 3 {
			return nil, fmt.Errorf("accept: %w", syscall.EMFILE)
		}
		return l.Accept()
	}})
	_ = port.Channel("control").Close()
	talk(t, key, nil, l.Addr().String(), "ring")
	_ = l.Close()
	if _, err := port.Channel("ring").Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept on a closed port gave %v", err)
	}
}

func BenchmarkConnect(b *testing.B) {
	address := serve(b, key, loopback()).Addr().String()
	for b.Loop() {
		talk(b, key, nil, address, "ring")
	}
}
