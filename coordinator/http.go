package coordinator

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator/internal/dashboard"
	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/internal/history"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// DashboardKey returns the secret that opens the dashboard and the metrics of
// a cluster. Unlike the token, it lets nobody join the cluster or submit a job.
func DashboardKey(token string) (string, error) {
	key, err := trust.NewKey(token)
	if err != nil {
		return "", err
	}
	return dashboard.Key(key), nil
}

// serveHTTP answers on Config.HTTP until stop is called.
func (s *server) serveHTTP() (stop func()) {
	return dashboard.Serve(s.HTTP, dashboard.Config{Cluster: watched{s}, Token: s.Token, Key: s.key, Local: s.Local != nil, Log: s.Log})
}

// openMetrics returns a job's metrics as CSV.
func (s *server) openMetrics(ctx context.Context, job string) (io.ReadCloser, error) {
	h, err := watched{s}.History(ctx, job)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(h.CSV())), nil
}

// watched is a coordinator as its dashboard sees it.
type watched struct{ *server }

// look is term.read, but a local run can still be seen as its coordinator stops, so that pages show how it ended.
func (w watched) look(fn func(*term, *machine.Machine) error) error {
	t := w.term.Load()
	if t == nil || t.ctx.Err() != nil && w.Local == nil {
		return errNotLeader
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return fn(t, t.machine)
}

func (w watched) Leads() bool {
	_, err := w.leading()
	return err == nil
}

func (w watched) View() (view dashboard.View, err error) {
	err = w.look(func(t *term, m *machine.Machine) (err error) {
		view.Status, err = m.Status("")
		view.Counts = map[string]dashboard.Counts{}
		for _, j := range view.Status.GetJobs() {
			if f := t.feeds.byJob[j.Name]; f != nil && !dashboard.Ended(j) {
				view.Counts[j.Name] = f.counts
			}
		}
		return err
	})
	return view, err
}

func (w watched) History(ctx context.Context, job string) (*history.History, error) {
	var keeper *history.Keeper
	var folder string
	if err := w.look(func(t *term, m *machine.Machine) error {
		keeper = t.feeds.histories
		folder, _ = m.Folder(job)
		return m.Has(job)
	}); err != nil {
		return nil, err
	}
	h, err := keeper.Read(ctx, job, folder)
	if err != nil {
		return nil, storeError(fmt.Errorf("reading the history of job %s: %w", job, err))
	}
	return h, nil
}

func (w watched) Model(ctx context.Context, job string) ([]byte, error) {
	cluster, err := w.Status(ctx, &pb.StatusRequest{Job: job})
	if err != nil {
		return nil, err
	}
	newest := cluster.Jobs[0].Checkpoint
	if newest == nil {
		return nil, status.Errorf(codes.FailedPrecondition, "job %s has no checkpoint yet: wait for one, or pause the job to get one now", job)
	}
	replica := &pb.Replica{Step: newest.Step, Digest: newest.Digest}
	r, err := w.open(ctx, &pb.File{Kind: &pb.File_Checkpoint{Checkpoint: &pb.CheckpointFile{Job: job, Replica: replica}}})
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	file, err := io.ReadAll(r)
	if err != nil {
		return nil, storeError(err)
	}
	return checkpoint.Export(file)
}
