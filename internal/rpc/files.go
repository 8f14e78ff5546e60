package rpc

import (
	"context"
	"errors"
	"io"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// chunkSize makes a message just fit the 32 KiB buffers of gRPC's pool. The next size up is 1 MiB, cleared on each use.
const chunkSize = 32<<10 - 8

// MaxFile bounds a job's prepared data, its initial weights and each of its checkpoints.
const MaxFile = 64 << 30

// CheckSize refuses a file that a cluster does not take.
func CheckSize(bytes uint64) error {
	if bytes <= MaxFile {
		return nil
	}
	return status.Errorf(codes.InvalidArgument, "the job has a file of %s, and a cluster's limit is %s: train on less data, or on one machine with `coord run`",
		humanize.IBytes(bytes), humanize.IBytes(MaxFile))
}

// SendChunks passes the content of r to send, piece by piece.
func SendChunks(r io.Reader, send func(*pb.Chunk) error) error {
	// gRPC has encoded a message by the time Send returns, so one buffer serves all.
	buf := make([]byte, chunkSize)
	for {
		n, err := r.Read(buf)
		if n > 0 {
			if err := send(&pb.Chunk{Data: buf[:n]}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// ChunkReader reads the data of the chunks on a stream that uses Codec. Only a stream that ends well gives io.EOF.
type ChunkReader struct {
	Stream interface{ RecvMsg(any) error }
	// Limit, if not 0, is the most bytes that the stream may carry.
	Limit uint64
	// Err is the stream's error, so that a caller can tell it from that of whatever was reading.
	Err error

	message, rest []byte
	received      uint64
}

func (r *ChunkReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if err := r.Stream.RecvMsg(r); err != nil {
			if !errors.Is(err, io.EOF) {
				r.Err = err
			}
			return 0, err
		}
		if r.received += uint64(len(r.rest)); r.Limit > 0 && r.received > r.Limit {
			r.rest, r.Err = nil, status.Errorf(codes.InvalidArgument, "the upload is longer than the %d bytes that it may have", r.Limit)
			return 0, r.Err
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// Put stores the content of r as file, and returns once it is durable.
func (l *Leader) Put(ctx context.Context, file *pb.File, r io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := l.Upload(ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(&pb.Chunk{File: file}); err == nil {
		err = SendChunks(r, stream.Send)
	}
	// Send gives io.EOF when the coordinator has ended the call, and CloseAndRecv then says why.
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = stream.CloseAndRecv()
	return err
}

// Get passes the content of file to consume.
func (l *Leader) Get(ctx context.Context, file *pb.File, consume func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := l.Download(ctx, file)
	if err != nil {
		return err
	}
	r := &ChunkReader{Stream: stream}
	if err = consume(r); r.Err != nil {
		return r.Err
	}
	return err
}

// GetAll returns the content of file.
func (l *Leader) GetAll(ctx context.Context, file *pb.File) (content []byte, err error) {
	err = l.Get(ctx, file, func(r io.Reader) error {
		content, err = io.ReadAll(r)
		return err
	})
	return content, err
}

// GetCheckpoint returns the file of a job's checkpoint.
func (l *Leader) GetCheckpoint(ctx context.Context, job string, replica *pb.Replica) ([]byte, error) {
	return l.GetAll(ctx, CheckpointFile(job, replica, false))
}

// ContentFile names a job's data or initial weights.
func ContentFile(id string) *pb.File {
	return &pb.File{Kind: &pb.File_Content{Content: id}}
}

// CheckpointFile names a job's checkpoint.
func CheckpointFile(job string, replica *pb.Replica, final bool) *pb.File {
	return &pb.File{Kind: &pb.File_Checkpoint{Checkpoint: &pb.CheckpointFile{Job: job, Replica: replica, Final: final}}}
}
