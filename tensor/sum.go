package tensor

import "context"

// Run is a contiguous run of shards, from From up to but not including To.
type Run struct{ From, To int }

// Len returns the number of shards in the run.
func (r Run) Len() int { return r.To - r.From }

// Summer adds one vector from each of a job's shards in a fixed order, so the
// result has the same bits however the shards are spread over workers.
// It is all that a training method sees of the cluster.
type Summer interface {
	// Shards returns the shards that this worker holds, and how many the job has.
	Shards() (held Run, total int)

	// Sum fills sum with the ordered sum of every shard's terms. All workers
	// make the same calls, with the same step, lengths and Rounded. After an error,
	// sum holds nothing of use. Nothing touches sum or terms once Sum has returned.
	Sum(ctx context.Context, step int64, sum Vector, terms Terms) error
}

// Vector is the result of a sum. Any part may be empty.
type Vector struct {
	Float32 []float32
	Float64 []float64
	Int64   []int64

	// Rounded is how many of Float32's first elements are summed in bfloat16, which halves their
	// bytes on the ring. Their running sum is rounded after every shard, even on one worker.
	Rounded int

	// Finished, if set, is shown each finished block of Float32 while it is still in
	// the processor's cache. It must only read it. The order differs between workers.
	Finished func(block []float32)
}

// Terms are one worker's addends: for each part of the Vector, one term for
// each shard that it holds. A part that is empty in the Vector may be nil.
type Terms struct {
	Float32 Folder
	Float64 [][]float64
	Int64   [][]int64
}

// Folder yields float32 terms one block at a time, so it may compute them on
// demand instead of keeping a whole gradient for each shard.
type Folder interface {
	// Fold adds elements [offset, offset+len(sum)) of each shard in shards to
	// sum, one shard at a time in rising order, rounding after each. If first is
	// set, sum holds nothing yet and starts as a copy of the first shard's term.
	// Shard 0 is the first that this worker holds. Calls come one at a time,
	// with blocks in any order.
	Fold(sum []float32, offset int, shards Run, first bool)
}

// Joined is a Folder whose terms are those of Head, which have HeadLen elements, followed by those of Tail.
type Joined struct {
	Head    Folder
	HeadLen int
	Tail    Folder
}

// Fold implements Folder.
func (j Joined) Fold(sum []float32, offset int, shards Run, first bool) {
	split := min(max(j.HeadLen-offset, 0), len(sum))
	if split > 0 {
		j.Head.Fold(sum[:split], offset, shards, first)
	}
	if split < len(sum) {
		j.Tail.Fold(sum[split:], offset+split-j.HeadLen, shards, first)
	}
}
