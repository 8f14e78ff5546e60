package client

import (
	"context"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// SubmitFile prepares a job's data in the user's cache, and then is Submit.
func (c *Client) SubmitFile(ctx context.Context, file *job.File) (*pb.JobStatus, error) {
	cache, err := data.OpenCache("")
	if err != nil {
		return nil, err
	}
	spec, err := file.Seal(ctx, cache, "")
	if err != nil {
		return nil, err
	}
	return c.Submit(ctx, Submission{Spec: spec, Cache: cache})
}
