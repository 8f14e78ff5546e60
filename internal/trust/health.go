package trust

import (
	"net"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// Every port answers gRPC's health checks in plain text, because that is all
// that kubelet and most load balancers can send. Nothing else is served that way.

// What a stranger may ask of the health service. A check is one call of a few dozen bytes.
const (
	maxCheckBytes  = 4 << 10
	maxChecks      = 8
	maxCheckerTime = time.Minute
)

// serveHealth answers the callers of p.checkers until the port closes.
func (p *Port) serveHealth() {
	server := grpc.NewServer(
		grpc.ConnectionTimeout(handshakeTimeout), grpc.MaxConcurrentStreams(maxChecks),
		grpc.MaxRecvMsgSize(maxCheckBytes), grpc.MaxHeaderListSize(maxCheckBytes), grpc.ReadBufferSize(0), grpc.WriteBufferSize(0),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: maxCheckerTime, MaxConnectionAgeGrace: handshakeTimeout}),
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			return status.Error(codes.Unauthenticated, "only health checks are served without the cluster's token: use Lockstep's client")
		}))
	healthpb.RegisterHealthServer(server, p.health)
	_ = server.Serve(p.checkers)
	// Stop would wait for a caller that has sent only half of its preface.
	p.closePending()
	server.Stop()
}

// Announce makes the port's health service report a service as serving, until withdraw is called.
func (p *Port) Announce(service string) (withdraw func()) {
	p.health.SetServingStatus(service, healthpb.HealthCheckResponse_SERVING)
	return func() { p.health.SetServingStatus(service, healthpb.HealthCheckResponse_NOT_SERVING) }
}

// isPlainGRPC waits for a socket's first byte, and leaves it unread, so that
// the ring still gets the bare socket. HTTP/2 opens with "PRI", and TLS never with a letter.
func isPlainGRPC(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var first [1]byte
	_ = raw.Read(func(fd uintptr) bool {
		_, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return err != syscall.EAGAIN //nolint:errorlint // a bare errno
	})
	return first[0] == 'P'
}
