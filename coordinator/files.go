package coordinator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// contentFolder holds submitted files. No job can have its name.
const contentFolder = "_data/"

// storeError tells a caller to try again, unless the file is simply not there.
func storeError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return status.Error(codes.NotFound, "the file is not in the coordinator's store; coordinators of one cluster need the same --store")
	}
	return status.Errorf(codes.Unavailable, "the coordinator's store failed: %v", err)
}

// locate returns a file's key in the store.
func (s *server) locate(file *pb.File) (t *term, key string, err error) {
	if t, err = s.leading(); err != nil {
		return nil, "", err
	}
	if file.GetCheckpoint() == nil {
		if err := data.CheckID(file.GetContent()); err != nil {
			return nil, "", status.Error(codes.InvalidArgument, err.Error())
		}
		key = contentFolder + file.GetContent()
		t.sweeper.orphans.Delete(key)
		return t, key, nil
	}
	err = t.read(func(m *machine.Machine) (err error) {
		key, err = m.CheckpointKey(file.GetCheckpoint())
		return err
	})
	return t, key, err
}

func (s *server) open(ctx context.Context, file *pb.File) (r io.ReadCloser, err error) {
	if job := file.GetMetrics(); job != "" {
		return s.openMetrics(ctx, job)
	}
	_, key, err := s.locate(file)
	if err != nil {
		return nil, err
	}
	if id := file.GetContent(); id != "" && s.Local != nil {
		var path string
		if path, err = s.Local.Cache.Path(id); err == nil {
			r, err = os.Open(path)
		}
	} else {
		r, _, err = s.Store.Open(ctx, key)
	}
	if err != nil {
		return nil, storeError(err)
	}
	return r, nil
}

// HasFile implements pb.CoordinatorServer.
func (s *server) HasFile(ctx context.Context, file *pb.File) (*pb.HasFileReply, error) {
	r, err := s.open(ctx, file)
	if status.Code(err) == codes.NotFound {
		return &pb.HasFileReply{}, nil
	} else if err != nil {
		return nil, err
	}
	return &pb.HasFileReply{Present: true}, r.Close()
}

// Download implements pb.CoordinatorServer.
func (s *server) Download(file *pb.File, stream pb.Coordinator_DownloadServer) error {
	r, err := s.open(stream.Context(), file)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if err := rpc.SendChunks(r, stream.Send); err != nil {
		return storeError(err)
	}
	return nil
}

// Upload implements pb.CoordinatorServer.
func (s *server) Upload(stream pb.Coordinator_UploadServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := rpc.CheckSize(first.File.GetSize()); err != nil {
		return err
	}
	t, key, err := s.locate(first.File)
	if err != nil {
		return err
	}
	chunks := &rpc.ChunkReader{Stream: stream, Limit: cmp.Or(first.File.Size, rpc.MaxFile)}
	if first.File.GetCheckpoint() != nil {
		err = s.putCheckpoint(stream.Context(), t, first.File, key, chunks)
	} else {
		err = s.putContent(stream.Context(), t, first.File.GetContent(), key, chunks)
	}
	if err := cmp.Or(chunks.Err, err); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.UploadReply{})
}

func (s *server) putContent(ctx context.Context, t *term, id, key string, body io.Reader) error {
	release, err := t.sweeper.await(ctx, pinning, key)
	if err != nil {
		return err
	}
	defer release()
	if err := s.Store.Put(ctx, key, data.Verify(id, body)); err != nil {
		return storeError(err)
	}
	return nil
}

func (s *server) putCheckpoint(ctx context.Context, t *term, file *pb.File, key string, body *rpc.ChunkReader) error {
	job := file.GetCheckpoint().Job
	release, err := t.sweeper.await(ctx, pinning, wholeJob(job), key)
	if err != nil {
		return err
	}
	defer func() {
		release()
		if err := t.sweeper.sweep(job); err != nil {
			s.Log.Warn("cannot delete old checkpoints", zap.String("job", job), zap.Error(err))
		}
	}()
	// The job may have been deleted while this waited.
	if _, _, err := s.locate(file); err != nil {
		return err
	}
	if err = s.Store.Put(ctx, key, body); body.Err != nil || ctx.Err() != nil {
		return err
	}
	return t.apply(machine.Uploaded{File: file.GetCheckpoint(), Err: err})
}
