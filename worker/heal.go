package worker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

const (
	// transferPiece is how much of a state must move within one timeout.
	transferPiece = 256 << 10
	// stalledReceiver is how long a source waits on a member that has stopped reading.
	stalledReceiver = 30 * time.Second
)

// damagedCheckpoint is a checkpoint that is missing, or is not the state that it is named for.
type damagedCheckpoint struct{ error }

// heal gives the trainer the ring's starting state. Its own stays whole until a copy has been verified.
func (s *seat) heal(ctx context.Context) error {
	want := &pb.Replica{Lineage: s.form.Ring.Lineage, Step: s.form.Ring.Step, Digest: s.form.Digest}
	if slices.ContainsFunc(s.form.Sources, func(source *pb.Seat) bool { return source.Id == s.ID }) {
		return nil
	}
	if want.Step == 0 {
		s.port.offer.withdraw()
		if s.lineage != "" {
			s.trainer.Reset()
		}
		s.lineage = want.Lineage
		return nil
	}

	var state *tensor.State
	var err error
	for i := range s.form.Sources {
		// Start with different sources, so that several joiners do not queue at one.
		source := s.form.Sources[(s.rank+i)%len(s.form.Sources)]
		if state, err = s.copyFrom(ctx, source, want); err == nil {
			break
		}
		err = brokenLink{source.Id, s.ID, fmt.Errorf("copying its state: %w", err)}
	}
	if state == nil && s.form.Stored {
		state, err = s.load(ctx, want)
	}
	if err != nil {
		return err
	}
	s.port.offer.withdraw()
	s.trainer.State().CopyFrom(state)
	s.lineage = want.Lineage
	return nil
}

// copyFrom fetches a state from a member that holds it.
func (s *seat) copyFrom(ctx context.Context, source *pb.Seat, want *pb.Replica) (*tensor.State, error) {
	dial, cancel := context.WithTimeout(ctx, s.silence)
	defer cancel()
	conn, err := s.key.Dial(dial, s.Network.Dial, s.reach(source.Address), rpc.StateChannel)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := protodelim.MarshalTo(conn, want); err != nil {
		return nil, err
	}
	file := bytes.NewBuffer(make([]byte, 0, s.fileSize()))
	for err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(s.silence))
		_, err = io.CopyN(file, conn, transferPiece)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	state, _, err := checkpoint.DecodeAs(file.Bytes(), want.Digest)
	return state, err
}

// load fetches a state from the coordinator's store.
func (s *seat) load(ctx context.Context, want *pb.Replica) (state *tensor.State, err error) {
	var file []byte
	err = s.cluster.Call(ctx, 0, func(leader *rpc.Leader) (err error) {
		file, err = leader.GetCheckpoint(ctx, s.name, want)
		return err
	})
	if status.Code(err) == codes.NotFound {
		return nil, damagedCheckpoint{errors.New(status.Convert(err).Message())}
	} else if err != nil {
		return nil, err
	}
	if state, _, err = checkpoint.DecodeAs(file, want.Digest); err != nil {
		return nil, damagedCheckpoint{err}
	}
	return state, nil
}

// offer is the state that other members may copy. It stands only while that state does not change.
type offer struct {
	mu      sync.Mutex
	state   *tensor.State
	replica *pb.Replica
	// file is the state encoded, once someone has asked for it.
	file []byte
}

func (o *offer) extend(state *tensor.State, replica *pb.Replica) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.state, o.replica, o.file = state, replica, nil
}

// withdraw returns once nothing reads the state.
func (o *offer) withdraw() { o.extend(nil, nil) }

func (o *offer) encode(want *pb.Replica) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state == nil || o.replica.Digest != want.Digest {
		return nil
	}
	if o.file == nil {
		o.file, _ = checkpoint.Encode(nil, o.state, checkpoint.Info{})
	}
	return o.file
}

// sendState answers one member's copyFrom. It sends nothing if the state has moved on.
func (w *worker) sendState(conn net.Conn, offer *offer) {
	_ = conn.SetDeadline(time.Now().Add(stalledReceiver))
	var want pb.Replica
	if protodelim.UnmarshalFrom(bufio.NewReader(conn), &want) != nil {
		return
	}
	file := w.observedReader(offer.encode(&want), Moment{Phase: Heal, Step: want.Step})
	for err := error(nil); err == nil; {
		_ = conn.SetDeadline(time.Now().Add(stalledReceiver))
		_, err = io.CopyN(conn, file, transferPiece)
	}
}

// observedReader reads file, and shows the moment to Config.Observe half-way through.
func (w *worker) observedReader(file []byte, moment Moment) io.Reader {
	half := len(file) / 2
	observe := readerFunc(func([]byte) (int, error) {
		w.observe(moment)
		return 0, io.EOF
	})
	return io.MultiReader(bytes.NewReader(file[:half]), observe, bytes.NewReader(file[half:]))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
