// Package model defines what Lockstep trains, and finds a model by its name in
// a job file. Each family of models has a subpackage.
//
// The short way to add one is [Simple]: declare its tensors, and compute one shard.
//
// The built-in families implement [Options] and [Model], which sees all of a worker's shards
// at once and need not store their gradients. A Model may add any of the optional interfaces:
// Random, Curved, FirstOrder, Penalized, Tracker or Stepper (both Buffered)
// for training, and Measured, Ranker, Writer or Painter for what is done with the result.
package model

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor"
)

// Options are a Family that builds its own Model.
type Options interface {
	Family

	// Build checks the options against the data and returns the model.
	// It allocates nothing large, so a job can be checked before it is run.
	Build(env Env) (Model, error)
}

// Env is what a model is built for.
type Env struct {
	Schema *data.Schema
	Seed   uint64
	// Threads changes speed only, never a result.
	Threads int
	// Shards is the job's number of shards, and Batch the most rows in a step, over all of them.
	Shards, Batch int
	// Data is what the job trains on. It is nil when the model is loaded to predict,
	// so no exported tensor's shape may depend on it.
	Data *data.Dataset
}

// Model is a loss that can be differentiated. It keeps no weights of its own:
// they arrive as one flat vector, the Parameters end to end, so that a line
// search can try a point without touching the state.
type Model interface {
	// Parameters declares the float32 tensors that the optimizer updates.
	Parameters() []tensor.Info

	// Outputs returns how many values the model gives for each row.
	Outputs() int

	// Scratch estimates the bytes that Gradient needs for the given shards of so many rows each.
	Scratch(shards, rows int) int64

	// Init fills weights with their initial values, which depend on the seed alone.
	Init(weights []float32)

	// Gradient returns each shard's gradient and fills losses with its loss, both
	// as sums over the shard's rows. A shard's bits must not depend on the other
	// shards in the call. The Folder is valid until the model's next call.
	Gradient(weights []float32, batch Batch, losses []Loss) (tensor.Folder, error)

	// Evaluate fills outputs with the model's outputs for the rows, and returns their loss.
	// The outputs are logits for classification, and scaled labels for regression. For NextToken they
	// are the logits of the token after the row's last, and for Unsupervised the row's features.
	// A row's outputs must not depend on the other rows. In new input, labels may be placeholders.
	Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (Loss, error)
}

// Random is a Model whose loss may depend on the step, even on the same rows, as with
// dropout or Gibbs sampling. Optimizers then reuse no gradient from the step before.
type Random interface {
	Model

	// IsRandom reports whether it does.
	IsRandom() bool
}

// Batch is one worker's part of a step's batch.
type Batch struct {
	Set  *data.Set
	Step int64
	// Shards lists the rows of each shard that the worker holds. Some may be empty.
	Shards [][]int
	// First is the number, among all the job's shards, of Shards[0].
	First int
	// Plan gives the rows of the shards that other workers hold.
	Plan data.Plan
}

// Loss is the loss of some rows. It is divided only after all shards are added.
type Loss struct {
	Sum    float64
	Weight float64
}
