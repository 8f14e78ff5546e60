package shm

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func stream(t *testing.T) (writer, reader *Conn) {
	offer := must(NewOffer())
	reader = must(Accept(t.Context(), offer.Ticket, time.Minute))
	writer = must(offer.End())
	t.Cleanup(func() { _, _ = writer.Close(), reader.Close() })
	return writer, reader
}

func TestBytesArriveInOrderEvenAfterTheWriterCloses(t *testing.T) {
	writer, reader := stream(t)
	sent := make([]byte, 5*Capacity+3)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() {
		random := rand.New(rand.NewPCG(1, 2))
		for rest := sent; len(rest) > 0; {
			rest = rest[must(writer.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(23)))])):]
		}
		_ = writer.Close()
	}()
	if got := must(io.ReadAll(reader)); !bytes.Equal(got, sent) {
		t.Errorf("%d bytes arrived, which differ from the %d sent", len(got), len(sent))
	}
}

func TestNoWakingIsLost(t *testing.T) {
	there, thereReader := stream(t)
	back, backReader := stream(t)
	go func() { _, _ = io.Copy(back, thereReader) }()
	must(0, backReader.SetReadDeadline(time.Now().Add(time.Minute)))
	b := []byte{0}
	for range 20_000 {
		must(there.Write(b))
		must(backReader.Read(b))
	}
}

func TestWhatEndsAWaitForRoom(t *testing.T) {
	for want, end := range map[error]func(writer, reader *Conn) error{
		os.ErrDeadlineExceeded: func(writer, _ *Conn) error { return writer.SetWriteDeadline(time.Now()) },
		net.ErrClosed:          func(writer, _ *Conn) error { return writer.Close() },
		errReaderLeft:          func(_, reader *Conn) error { return reader.Close() },
	} {
		writer, reader := stream(t)
		if n, _ := writer.Try([][]byte{make([]byte, Capacity-1), {1, 2}, {3}}); n != Capacity {
			t.Fatalf("the memory took %d bytes", n)
		}
		time.AfterFunc(time.Millisecond, func() { _ = end(writer, reader) })
		if _, err := writer.Write([]byte{2}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAnOfferOutOfReachIsNoError(t *testing.T) {
	offer := must(NewOffer())
	if writer, err := offer.End(); writer != nil || err != nil {
		t.Errorf("an offer that nobody took gave %v, %v", writer, err)
	}
	if reader, err := Accept(t.Context(), offer.Ticket, time.Minute); reader != nil || err != nil {
		t.Errorf("got %v, %v", reader, err)
	}
}

func TestMemoryWithoutTheProofIsRefused(t *testing.T) {
	offer := must(NewOffer())
	ticket := offer.Ticket
	ticket[nameSize]++
	if _, err := Accept(t.Context(), ticket, time.Minute); err == nil || !strings.Contains(err.Error(), "not the one") {
		t.Errorf("got %v", err)
	}
	_ = must(offer.End()).Close()
}

func TestMemoryIsReservedAndCannotShrink(t *testing.T) {
	fd, memory, err := createMemory()
	must(0, err)
	defer func() { _, _ = unix.Munmap(memory), unix.Close(fd) }()
	var stat unix.Stat_t
	if must(0, unix.Fstat(fd, &stat)); stat.Blocks*512 < memorySize || unix.Ftruncate(fd, 0) == nil {
		t.Errorf("%d bytes are reserved, or they could be cut off", stat.Blocks*512)
	}
	loose := must(unix.MemfdCreate("loose", unix.MFD_CLOEXEC))
	defer func() { _ = unix.Close(loose) }()
	must(0, unix.Ftruncate(loose, memorySize))
	if _, err := mapMemory(loose); err == nil {
		t.Error("memory that could shrink was mapped")
	}
}
