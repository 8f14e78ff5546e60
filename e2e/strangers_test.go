package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"math/big"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/rpc"
)

// caller speaks a port's handshake by itself and accepts any server, so only the server can refuse it.
type caller struct{ certificates []tls.Certificate }

func callerWith(t *testing.T, token string) caller {
	seed, err := pbkdf2.Key(sha256.New, token, []byte("lockstep cluster key 1"), 8192, ed25519.SeedSize)
	harness.Check(t, err)
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "lockstep"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Check(t, err)
	return caller{[]tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

func (c caller) dial(ctx context.Context, address, channel string) (net.Conn, error) {
	config := &tls.Config{Certificates: c.certificates, NextProtos: []string{channel}, InsecureSkipVerify: true}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	keepTLS := []byte{0}
	if _, err = conn.Write(keepTLS); err == nil {
		_, err = io.ReadFull(conn, keepTLS)
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, err
}

func (c caller) grpc(t *testing.T, address string) *grpc.ClientConn {
	return plainGRPC(t, address, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return c.dial(ctx, address, rpc.Channel)
	}))
}

func plainGRPC(t *testing.T, address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// everyRPC returns the methods of all of Lockstep's services.
func everyRPC() (names []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage("lockstep.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				names = append(names, fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return names
}

// callEmpty sends any kind of method one empty request, and returns the code of its first answer.
func callEmpty(t *testing.T, conn *grpc.ClientConn, method string) codes.Code {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Deadline)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err == nil {
		_, _ = stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	return status.Code(err)
}

func TestWithoutTheTokenOnlyHealthIsServed(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	coordinator, worker := c.addresses[0], freeAddress()
	c.worker("--listen", worker)
	member := callerWith(t, c.token)
	strangers := map[string]caller{"no key": {}, "another token": callerWith(t, rand.Text())}

	methods := everyRPC()
	if len(methods) == 0 {
		t.Fatal("no service was found")
	}
	for _, method := range methods {
		switch code := callEmpty(t, member.grpc(t, coordinator), method); code {
		case codes.Unauthenticated, codes.Unavailable, codes.Unimplemented, codes.DeadlineExceeded:
			t.Errorf("%s was not reached with the token: %v", method, code)
		default:
		}
		for name, stranger := range strangers {
			if code := callEmpty(t, stranger.grpc(t, coordinator), method); code != codes.Unavailable {
				t.Errorf("%s answered a caller with %s: %v", method, name, code)
			}
		}
		for _, address := range []string{coordinator, worker} {
			if code := callEmpty(t, plainGRPC(t, address), method); code != codes.Unauthenticated {
				t.Errorf("%s answered in plain text at %s: %v", method, address, code)
			}
		}
	}

	for _, channel := range []string{rpc.RingChannel, rpc.StateChannel, rpc.IdentityChannel} {
		conn, err := member.dial(t.Context(), worker, channel)
		harness.Check(t, err)
		_ = conn.Close()
		for name, stranger := range strangers {
			if _, err := stranger.dial(t.Context(), worker, channel); err == nil {
				t.Errorf("the worker's %s channel accepted a caller with %s", channel, name)
			}
		}
	}

	for _, check := range [][2]string{{coordinator, ""}, {coordinator, "lockstep.v1.Coordinator"}, {worker, ""}} {
		reply, err := healthpb.NewHealthClient(plainGRPC(t, check[0])).Check(t.Context(), &healthpb.HealthCheckRequest{Service: check[1]})
		if reply.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			t.Errorf("the health of %q is %v and %v", check, reply, err)
		}
	}
}
