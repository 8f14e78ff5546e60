package job

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// maxParameters is far beyond what a processor trains, and keeps every size within an int64.
const maxParameters = 1 << 32

// memoryLimit returns the smaller of this machine's memory and this process's cgroup limit.
var memoryLimit = sync.OnceValue(func() int64 {
	limit := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := provider(); err == nil {
			limit = min(limit, bytes)
		}
	}
	return int64(limit)
})

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// elements is Info.Len for shapes whose product may overflow.
func elements(info tensor.Info) float64 {
	n := 1.0
	for _, d := range info.Shape {
		n *= float64(d)
	}
	return n
}

func totalBytes(infos []tensor.Info) (bytes float64) {
	for _, info := range infos {
		bytes += elements(info) * float64(info.Type.Size())
	}
	return bytes
}

func (p *Parts) checkParameters() error {
	if count := totalBytes(p.Model.Parameters()) / 4; count > maxParameters {
		return p.atLargestLayer(fmt.Sprintf("the model has %.3g parameters, and the limit is %.3g", count, float64(maxParameters)), "")
	}
	return nil
}

// stateBytes returns the memory that grows with the model alone.
func (p *Parts) stateBytes() float64 {
	weights := totalBytes(p.Model.Parameters())
	state, others := weights, weights // the summed gradient
	for _, buffer := range model.Buffers(p.Model) {
		bytes := totalBytes([]tensor.Info{buffer.Info})
		state, others = state+bytes, others+2*bytes // their statistics, and their next values
	}
	if p.Optimizer != nil {
		state, others = state+totalBytes(p.Optimizer.Slots()), others+float64(p.Optimizer.Scratch())
	}
	if p.Spec.EarlyStop != nil {
		state, others = state+weights, others+weights // the best weights, and the next candidate
	}
	if p.Spec.RoundsGradient() {
		others += weights / 2 // the gradient as it travels
	}
	if p.Spec.weights() != "" {
		others += weights
	}
	return 2*state + others // a checkpoint is a second copy of the state
}

// batchBytes returns the memory that grows with the rows in a step.
func (p *Parts) batchBytes(heldShards int) float64 {
	rows := ceilDiv(p.Plan.BatchRows(0), p.Spec.Shards)
	scratch := p.Model.Scratch(heldShards, rows)
	if p.Data.Eval != nil {
		scratch = max(scratch, p.Model.Scratch(1, min(EvalRows, ceilDiv(p.Data.Eval.Rows(), p.Spec.Shards))))
	}
	if curved, ok := p.Model.(model.Curved); ok && p.Optimizer != nil && p.Optimizer.NeedsCurvature() {
		scratch += curved.CurvatureScratch(heldShards)
	}
	return float64(scratch) + 8*float64(heldShards*rows)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// Memory estimates the bytes of one worker that holds so many shards.
// The data is not counted: it is mapped, and shared between workers.
func (p *Parts) Memory(heldShards int) int64 {
	return int64(min(p.stateBytes()+p.batchBytes(heldShards), 1<<62))
}

// Fits returns an error unless so many workers of the job fit in this machine's memory together.
func (p *Parts) Fits(workers int) error {
	workers = min(max(workers, 1), p.Spec.Shards) // the rest are spares
	held := ceilDiv(p.Spec.Shards, max(workers, p.Spec.Workers.Min))
	each, limit := p.Memory(held), memoryLimit()
	if each <= limit/int64(workers) {
		return nil
	}
	problem := fmt.Sprintf("a worker needs about %s of memory, and this machine allows %s", size(each), size(limit))
	otherCure := ", or use a machine with more memory"
	if each <= limit {
		problem = fmt.Sprintf("each of %d workers needs about %s of memory, and this machine allows %s", workers, size(each), size(limit))
		otherCure = ", or use fewer --workers with more --threads"
	}
	if p.Optimizer == nil {
		return p.Spec.source.locate(option.At("model", fmt.Errorf("%s: make the model smaller%s", problem, otherCure)))
	}
	if p.batchBytes(held) > p.stateBytes() && p.Plan.BatchRows(0) > p.Spec.Shards {
		otherCure = ", lower batch" + otherCure
	}
	return p.Spec.source.locate(p.atLargestLayer(problem, otherCure))
}

// atLargestLayer blames a problem on the layer that has the model's largest tensor.
func (p *Parts) atLargestLayer(problem, otherCure string) error {
	var largest tensor.Info
	for _, info := range p.Model.Parameters() {
		if elements(info) >= elements(largest) {
			largest = info
		}
	}
	path := option.Path{"model"}
	// A list of layers names its tensors by position, as nn.Sequential does.
	position, _, _ := strings.Cut(largest.Name, ".")
	if layer, err := strconv.Atoi(position); err == nil && p.Spec.Model["layers"] != nil {
		path = append(path, "layers", layer)
	}
	return &option.Error{Path: path, Err: fmt.Errorf("%s. The largest tensor is %q, of shape %v: make this layer or the one before it smaller%s",
		problem, largest.Name, largest.Shape, otherCure)}
}
