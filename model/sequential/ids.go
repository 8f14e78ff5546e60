package sequential

import (
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
)

// vocabulary is above every input if they can be ids. Augmented pixels cannot.
func vocabulary(schema *data.Schema) int {
	if schema.Augment != nil {
		return 0
	}
	return schema.Vocabulary
}

// checkIDs refuses new input that an embedding has no vector for.
func (n *network) checkIDs(set *data.Set, rows []int) error {
	known := n.chain.IDs()
	if known == 0 {
		return nil
	}
	n.in = raw.Reuse(n.in, n.inputs)
	for i := range rows {
		set.Features(n.in, rows[i:i+1])
		for _, id := range n.in {
			if id < 0 || id >= float32(known) || id != float32(int32(id)) {
				return fmt.Errorf("the input holds %v, but the embedding knows only the ids 0 to %d: replace it, or train with a larger `num_embeddings`", id, known-1)
			}
		}
	}
	return nil
}
