package data

import "slices"

// Clone returns a batch that stays valid after Stream has gone on.
func (b *Batch) Clone() *Batch {
	set := *b.Set
	set.inputs, set.labels = set.inputs.Clone(), set.labels.Clone()
	return &Batch{Set: &set, Labeled: slices.Clone(b.Labeled), Kept: slices.Clone(b.Kept)}
}
