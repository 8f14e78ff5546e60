package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// venue is where a command runs jobs that it does not keep: on this machine, or on the cluster at --addr.
type venue struct {
	local local.Config
	// cluster also reaches a run on this machine, while it lasts.
	cluster clusterFlags
	// left names the job that is still on the cluster. It stays until the next has run, whose data may be the same.
	left string
}

func (v *venue) add(flags *pflag.FlagSet) {
	addLocalWorkers(flags, &v.local)
	flags.StringSliceVar(&v.cluster.addresses, "addr", nil, "run on the cluster at these `addresses`, and not on this machine")
	v.cluster.tokenFlags.add(flags)
}

func (v *venue) isHere() bool { return len(v.cluster.addresses) == 0 }

// check returns what can be known beforehand of train's refusals.
func (v *venue) check(spec *job.Spec, cache *data.Cache) error {
	if !v.isHere() {
		return nil
	}
	config := v.local
	config.Spec, config.Cache = spec, cache
	return config.Check()
}

// train runs one job from its start, until it or ctx ends. A run on this machine has a folder in scratch meanwhile.
func (v *venue) train(ctx context.Context, spec *job.Spec, cache *data.Cache, scratch string, see func(*pb.Event)) (_ *pb.Result, err error) {
	if !v.isHere() {
		return v.trainOnCluster(ctx, spec, cache, see)
	}
	config := v.local
	config.Spec, config.Cache, config.See = spec, cache, see
	if config.Command, err = localWorker(); err != nil {
		return nil, err
	}
	if config.Token, err = v.cluster.read("", home.Read); err != nil {
		return nil, err
	}
	if config.Dir, err = os.MkdirTemp(scratch, "run"); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(config.Dir) }()
	v.cluster.dir = config.Dir
	return local.Run(ctx, config)
}

func (v *venue) trainOnCluster(ctx context.Context, spec *job.Spec, cache *data.Cache, see func(*pb.Event)) (*pb.Result, error) {
	cluster, err := v.cluster.client()
	if err != nil {
		return nil, err
	}
	var result *pb.Result
	if _, err = cluster.Submit(ctx, client.Submission{Spec: spec, Cache: cache, Fresh: true}); err == nil {
		result, err = cluster.Watch(ctx, spec.Name, see)
	}
	// A job that nobody follows would hold its workers. Even an interrupted Submit may have started one.
	if ctx.Err() != nil {
		_, _ = cluster.Cancel(context.WithoutCancel(ctx), spec.Name) // tidy reports a failure
	}
	if v.left != spec.Name {
		v.tidy(ctx)
	}
	v.left = spec.Name
	return result, err
}

// tidy deletes what train has left on the cluster.
func (v *venue) tidy(ctx context.Context) {
	if v.left == "" {
		return
	}
	if cluster, err := v.cluster.client(); err == nil {
		// Any other refusal means that the job was never accepted, or that the coordinator will see to the rest.
		if err := cluster.Delete(context.WithoutCancel(ctx), v.left); errors.Is(err, client.ErrUnreachable) {
			say(os.Stderr, "the job may still be there, so remove it with `coord cancel %s` and `coord delete %[1]s`: %v", v.left, err)
		}
	}
	v.left = ""
}

// status asks the cluster, or the run that train has going on this machine.
func (v *venue) status(ctx context.Context, name string) (*pb.ClusterStatus, error) {
	cluster, err := v.cluster.client()
	if err != nil {
		return nil, err
	}
	return cluster.Status(ctx, name)
}
