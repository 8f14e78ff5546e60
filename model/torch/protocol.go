package torch

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// A request is a JSON list on one line:
//
//	["count", load]                  the reply has only Rows
//	["load", load]                   the reply is a description
//	["train", weights, new buffers, [[slot, rows, seed], ...]]
//	["evaluate", weights, new buffers, rows, seed, split, show outputs]   in slot 0
//
// Weights is an offset in the shared memory. A reply is an empty line or a JSON object, which
// has the key "error" after an exception. Any other text is a crashing child's last words.

// load is all that a child needs to build the model.
type load struct {
	File    string         `json:"file"`
	Source  string         `json:"source"`
	Args    map[string]any `json:"args"`
	Seed    uint64         `json:"seed"`
	Threads int            `json:"threads"`
	Dataset bool           `json:"dataset"`
	Task    data.Task      `json:"task"`
	Device  string         `json:"device"`
	// AnyDevice lets the processor stand in for a GPU that is not there.
	AnyDevice bool `json:"any_device"`

	// There is a slot for each shard, with room for so many rows.
	Shards int `json:"shards"`
	Rows   int `json:"rows"`
	// Arrays has "inputs" and "labels". With a dataset it has only "inputs", which are row numbers.
	Arrays map[string]array `json:"arrays"`
}

func (o Options) newLoad(seed uint64) load {
	l := load{
		File: o.File, Source: o.Source, Args: o.Args, Seed: random.New(seed, "torch.build").Uint64(0),
		Threads: o.Threads, Dataset: o.Dataset, Task: o.Task(), Device: o.Device,
	}
	if l.Args == nil {
		l.Args = map[string]any{}
	}
	return l
}

// array describes one row of a batch.
type array struct {
	Type  tensor.Type `json:"type"`
	Shape []int       `json:"shape"`
	// Sample holds sampleRows rows.
	Sample []byte `json:"sample"`
}

// sampleRows is the least that batch norm takes.
const sampleRows = 2

func (a array) bytes(rows int) int { return rows * tensor.Info{Shape: a.Shape}.Len() * a.Type.Size() }

// description is what a child has built.
type description struct {
	Parameters []tensor.Info
	Buffers    []buffer
	Aliases    map[string]string
	// Outputs counts a row's, or is 0 if the module does not return one tensor of rows.
	Outputs int
	// Accuracy says that the outputs are logits of the labels' classes.
	Accuracy   bool
	Rows       [2]int
	Arithmetic string
	Layout     layout
}

// buffer is a buffer or a frozen parameter. Those that training changes come first.
type buffer struct {
	tensor.Info
	// Offset counts from the start of layout.Buffers, InitialBuffers or After.
	Offset int
	Merge  merge
}

func (b buffer) size() int { return b.Len() * b.Type.Size() }

// merge says how the values that shards leave in a buffer become one.
type merge string

const (
	fixed merge = ""
	mean  merge = "mean" // weighted by rows
	last  merge = "last" // that of the last shard, which is never empty
)

// layout holds offsets in the shared memory.
type layout struct {
	Size           int
	Weights        int
	OtherWeights   int `json:"other_weights"`
	InitialWeights int `json:"initial_weights"`
	Buffers        int
	InitialBuffers int `json:"initial_buffers"`
	// Slots is where the first starts, and Slot the size of each.
	Slots, Slot int

	// These count from a slot's start. Results are three float64: the sum of the losses, the labels that
	// were guessed, and all labels. Used has a float32 for each parameter: 1 if it has a gradient.
	// After has the buffers that change, as the shard left them.
	Inputs, Labels, Outputs, Results, Used, Gradient, After int
}
