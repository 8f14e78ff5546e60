package trust

import (
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func TestHealthNeedsNoTokenAndFollowsAnnouncements(t *testing.T) {
	port := serve(t, key, loopback())
	conn := must(grpc.NewClient(port.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer func() { _ = conn.Close() }()
	client := healthpb.NewHealthClient(conn)
	want := func(service string, serving bool) {
		t.Helper()
		reply, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		if got := reply.GetStatus() == healthpb.HealthCheckResponse_SERVING; got != serving {
			t.Errorf("%q gave %v and %v", service, reply, err)
		}
	}
	want("", true)
	want("leader", false)
	withdraw := port.Announce("leader")
	want("leader", true)
	withdraw()
	want("leader", false)
	talk(t, key, nil, port.Addr().String(), "ring")
}

func TestStalledHealthCheckersAreBounded(t *testing.T) {
	port := serve(t, key, loopback())
	stall := func() net.Conn {
		conn := must(net.Dial("tcp", port.Addr().String()))
		t.Cleanup(func() { _ = conn.Close() })
		must(io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"))
		must(conn.Read(make([]byte, 1))) // the server's settings, so it has taken the call
		return conn
	}
	oldest := stall()
	for range maxPending {
		stall()
	}
	// The handshake's limit is shorter than a checker's, so only the bound can have closed it.
	defer limitHandshake(oldest)()
	if _, err := io.ReadAll(oldest); err != nil {
		t.Errorf("the oldest checker was not closed: %v", err)
	}
	talk(t, key, nil, port.Addr().String(), "ring")
}
