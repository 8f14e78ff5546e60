package train

import (
	"context"

	"github.com/lockstep/lockstep/tensor"
)

// votingRing is the ring as a method sees it. It adds the workers' votes to the
// first sum of each step, so that they cost no message and all agree on them.
type votingRing struct {
	tensor.Summer
	host Host

	votes   Wish  // those of the last step, from all workers
	failure error // of the ring

	open  bool // the next sum carries the votes
	sum   []int64
	terms [][]int64
}

func (r *votingRing) join(ring tensor.Summer, host Host) {
	held, _ := ring.Shards()
	*r = votingRing{Summer: ring, host: host, terms: make([][]int64, held.Len())}
}

func (r *votingRing) openVote() { r.open, r.votes = true, 0 }

// Sum implements tensor.Summer.
func (r *votingRing) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	switch {
	case r.failure != nil: // the workers no longer make the same calls
	case r.open:
		r.open = false
		r.failure = r.sumWithVotes(ctx, step, sum, terms)
	default:
		r.failure = r.Summer.Sum(ctx, step, sum, terms)
	}
	return r.failure
}

// sumWithVotes appends one count for each kind of wish to the int64 part.
func (r *votingRing) sumWithVotes(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	var ballot [wishKinds]int64
	wishes := r.host.Wishes()
	for kind := range ballot {
		ballot[kind] = int64(wishes >> kind & 1)
	}
	own := sum.Int64
	for i, term := range r.terms {
		term = term[:0]
		if len(own) > 0 {
			term = append(term, terms.Int64[i]...)
		}
		r.terms[i] = append(term, ballot[:]...)
	}
	r.sum = append(append(r.sum[:0], own...), ballot[:]...)
	sum.Int64, terms.Int64 = r.sum, r.terms
	if err := r.Summer.Sum(ctx, step, sum, terms); err != nil {
		return err
	}
	for kind, count := range r.sum[copy(own, r.sum):] {
		if count > 0 {
			r.votes |= 1 << kind
		}
	}
	return nil
}
