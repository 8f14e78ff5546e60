package sequential

import (
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

var (
	_ model.Tracker = (*network)(nil)
	_ model.Random  = (*network)(nil)
)

func (n *network) Buffers() (buffers []model.Buffer) {
	for _, info := range n.Traits.Buffers() {
		buffers = append(buffers, model.Buffer{Info: info})
	}
	return buffers
}

func (n *network) UseBuffers(buffers []tensor.Tensor) error {
	n.Traits.UseBuffers(buffers)
	return nil
}

func (n *network) Statistics() tensor.Folder { return &n.statistics }
