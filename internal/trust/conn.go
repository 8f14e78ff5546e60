package trust

import (
	"crypto/tls"
	"io"
	"net"
	"time"
)

// handshakeTimeout is far above a handshake's two round trips on any usable network.
const handshakeTimeout = 10 * time.Second

// After the handshake the ends take turns to send one byte: the client's offer,
// the server's answer, and, if both said dropTLS, the client's first bare byte.
// The server waits for that one, so neither tls.Conn can have read bare bytes ahead.
const (
	keepTLS byte = iota
	dropTLS
)

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// offer is dropTLS if this end sees a connection that never leaves the machine.
func offer(conn net.Conn) byte {
	if _, ok := conn.(*net.TCPConn); ok && isLoopback(conn.LocalAddr()) && isLoopback(conn.RemoteAddr()) {
		return dropTLS
	}
	return keepTLS
}

func settleAsClient(conn *tls.Conn) (net.Conn, error) {
	bare := conn.NetConn()
	mine := offer(bare)
	if err := writeByte(conn, mine); err != nil {
		return nil, err
	}
	theirs, err := readByte(conn)
	if err != nil {
		return nil, err
	}
	if mine != dropTLS || theirs != dropTLS {
		return encrypted{conn}, nil
	}
	return bare, writeByte(bare, dropTLS)
}

func settleAsServer(conn *tls.Conn) (net.Conn, error) {
	bare := conn.NetConn()
	mine := offer(bare)
	theirs, err := readByte(conn)
	if err != nil {
		return nil, err
	}
	if err := writeByte(conn, mine); err != nil {
		return nil, err
	}
	if mine != dropTLS || theirs != dropTLS {
		return encrypted{conn}, nil
	}
	_, err = readByte(bare)
	return bare, err
}

func writeByte(w io.Writer, b byte) error {
	_, err := w.Write([]byte{b})
	return err
}

func readByte(r io.Reader) (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}

// encrypted is a TLS connection that closes at once. tls.Conn would wait up to 5 s
// to say goodbye to a frozen peer, and every channel marks the end of its own messages.
type encrypted struct{ *tls.Conn }

func (c encrypted) Close() error { return c.NetConn().Close() }
