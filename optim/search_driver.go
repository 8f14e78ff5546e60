package optim

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// stall says why a step made no progress. Its values are stored in the state.
type stall int64

const (
	progressed stall = iota
	smallGradient
	smallChange
	atPrecision
	searchFailed
)

var stallReasons = map[stall]string{
	smallGradient: "converged: the gradient is within tolerance_grad",
	smallChange:   "converged: the loss fell by no more than tolerance_change",
	atPrecision:   "converged: the loss is as low as float32 can tell",
	searchFailed:  "the line search found no lower loss, even straight down the gradient: the loss may have a kink here, as relu gives it",
}

// batchPatience is how many mini-batches in a row must stall to end a job, since one says little of the rest.
const batchPatience = 10

// site is a point with what the objective gave there.
type site struct {
	weights  []float32
	gradient []float32 // the mean, without penalties
	loss     float64   // likewise
	value    float64   // the loss with penalties, or +Inf if anything here is not finite
}

// searchDriver applies a Searcher. All its trials are on copies, and commit alone writes to the state.
type searchDriver struct {
	Search
	searcher Searcher
	needs    Needs
	penalty  penalizer
	job      Job
	size     int

	ownSlots                           []tensor.Info
	learnedSlot, stallSlot, stallsSlot tensor.Info
	lossSlot, gradientSlot             tensor.Info // at the weights, if the objective stays the same

	// Made by the first step.
	here, trial, best site
	direction, spare  []float32
	point             Point
	line              lineSearch

	// Of the step in progress.
	state     *tensor.State
	objective Objective
}

// searchVectors is the number of vectors that allocate makes.
const searchVectors = 8

func newSearchDriver(searcher Searcher, c Config, job Job, parts []part) (*searchDriver, error) {
	if job.WhyFirstOrder != "" {
		return nil, option.At("optimizer", fmt.Errorf(
			"%s is a second-order method, which needs a loss and its exact gradient, but %s: use a first-order optimizer, such as adam or sgd", c.Name(), job.WhyFirstOrder))
	}
	size := tensor.TotalLen(job.Parameters)
	needs, err := searcher.Needs(size)
	if needs.Curvature && !job.Curvature { // first, as err may point to another method that needs it
		return nil, option.At("optimizer", fmt.Errorf(
			"%s needs exact Hessian-vector products, which only models of dense layers and activations have: use lbfgs", c.Name()))
	}
	if err != nil {
		return nil, option.At("optimizer", fmt.Errorf("%s %w", c.Name(), err))
	}
	d := &searchDriver{
		Search: searcher.search(), searcher: searcher, needs: needs, penalty: newPenalizer(c.Penalty, parts), job: job, size: size,
		learnedSlot: declare("learned", tensor.Int64, 1),
		stallSlot:   declare("stall", tensor.Int64, 1), stallsSlot: declare("stalls", tensor.Int64, 1),
		lossSlot: declare("loss", tensor.Float64, 1), gradientSlot: declare("gradient", tensor.Float32, size),
	}
	for _, slot := range needs.Slots {
		d.ownSlots = append(d.ownSlots, declare(slot.Name, slot.Type, slot.Shape...))
	}
	return d, nil
}

func (d *searchDriver) slots() []tensor.Info {
	slots := slices.Concat(d.ownSlots, []tensor.Info{d.learnedSlot, d.stallSlot, d.stallsSlot})
	if d.job.SameObjective {
		slots = append(slots, d.lossSlot, d.gradientSlot)
	}
	return slots
}

func (d *searchDriver) scratch() int64 { return 4 * int64(searchVectors*d.size+d.needs.Scratch) }

func (d *searchDriver) allocate() {
	d.point = Point{Scratch: raw.Make[float32](d.needs.Scratch), driver: d}
	for _, vector := range [searchVectors]*[]float32{
		&d.here.gradient, &d.trial.weights, &d.trial.gradient, &d.best.weights, &d.best.gradient,
		&d.direction, &d.spare, &d.point.Gradient,
	} {
		*vector = raw.Make[float32](d.size)
	}
}

func (d *searchDriver) converged(state *tensor.State) (string, bool) {
	stalls := values[int64](state, d.stallsSlot)[0]
	if stalls == 0 || !d.job.SameObjective && stalls < batchPatience {
		return "", false
	}
	return stallReasons[stall(values[int64](state, d.stallSlot)[0])], true
}

func (d *searchDriver) step(ctx context.Context, state *tensor.State, weights []float32, objective Objective) (float64, error) {
	if d.point.driver == nil {
		d.allocate()
	}
	d.state, d.objective, d.here.weights = state, objective, weights
	d.point.Learned = values[int64](state, d.learnedSlot)[0]
	if err := d.start(ctx); err != nil {
		return d.here.loss, err
	}
	outcome := smallGradient
	if !d.flat(&d.here) {
		var err error
		if outcome, err = d.descend(ctx); err != nil {
			return d.here.loss, err
		}
	}
	d.commit(outcome)
	return d.here.loss, nil
}

// start finds the loss and gradient at the weights: in the state, if the step before left them there.
func (d *searchDriver) start(ctx context.Context) error {
	if d.job.SameObjective {
		// Zeros are what a new state holds. A true gradient of zeros is merely computed again.
		if kept := values[float32](d.state, d.gradientSlot); vec.SumSquares(kept) > 0 {
			copy(d.here.gradient, kept)
			d.here.loss = values[float64](d.state, d.lossSlot)[0]
			d.here.value = d.here.loss + d.penalty.value(d.here.weights)
			return nil
		}
	}
	if err := d.evaluate(ctx, &d.here); err != nil {
		return err
	}
	if !finite(d.here.value) {
		return errGradient
	}
	return nil
}

func (d *searchDriver) evaluate(ctx context.Context, s *site) error {
	evaluation, err := d.objective.Gradient(ctx, s.weights)
	if err != nil {
		return err
	}
	vec.ScaleTo(s.gradient, evaluation.Gradient, float32(1/evaluation.Weight))
	s.loss = evaluation.Loss / evaluation.Weight
	s.value = s.loss + d.penalty.value(s.weights)
	if usable := finite(s.value) && math.Sqrt(vec.SumSquares(s.gradient)) < maxGradientNorm && vec.AllFinite(s.weights); !usable {
		s.value = math.Inf(1)
	}
	return nil
}

// flat moves the Point to s, and reports whether the gradient there is within tolerance.
func (d *searchDriver) flat(s *site) bool {
	d.penalty.gradient(d.point.Gradient, s)
	return !slices.ContainsFunc(d.point.Gradient, func(g float32) bool { return math.Abs(float64(g)) > d.ToleranceGrad })
}

// descend searches along the Searcher's direction and, failing that, along the gradient. Progress is left in d.best.
func (d *searchDriver) descend(ctx context.Context) (stall, error) {
	outcome := searchFailed
	if _, learns := d.searcher.(Learner); !learns || d.point.Learned > 0 {
		err := d.searcher.Direction(ctx, d.direction, &d.point)
		if err != nil {
			return outcome, err
		}
		if outcome, err = d.searchLine(ctx); err != nil || outcome == progressed {
			return outcome, err
		}
	}
	d.point.Learned = 0
	norm := math.Sqrt(vec.SumSquares(d.point.Gradient))
	vec.ScaleTo(d.direction, d.point.Gradient, float32(-1/norm))
	last, err := d.searchLine(ctx)
	return min(outcome, last), err
}

func (d *searchDriver) commit(outcome stall) {
	reached := &d.here
	if outcome == progressed {
		reached = &d.best
		d.learn()
		if d.flat(reached) {
			outcome = smallGradient
		} else if d.here.value-reached.value <= d.ToleranceChange {
			outcome = smallChange
		}
		copy(d.here.weights, reached.weights)
	}
	if d.job.SameObjective {
		values[float64](d.state, d.lossSlot)[0] = reached.loss
		copy(values[float32](d.state, d.gradientSlot), reached.gradient)
	}
	values[int64](d.state, d.learnedSlot)[0] = d.point.Learned
	values[int64](d.state, d.stallSlot)[0] = int64(outcome)
	if stalls := values[int64](d.state, d.stallsSlot); outcome == progressed {
		stalls[0] = 0
	} else {
		stalls[0]++
	}
}

// learn shows a Learner the step from d.here to d.best.
func (d *searchDriver) learn() {
	learner, ok := d.searcher.(Learner)
	if !ok {
		return
	}
	s, y := d.direction, d.spare
	vec.SubTo(s, d.best.weights, d.here.weights)
	vec.SubTo(y, d.best.gradient, d.here.gradient)
	d.penalty.addCurvature(y, s)
	d.penalty.dropPinned(y, d.here.weights, s)
	// A step that saw no upward curve would make the estimate indefinite.
	if curves := vec.Dot(s, y) > 1e-8*math.Sqrt(vec.SumSquares(s)*vec.SumSquares(y)); !curves {
		return
	}
	learner.Learn(&d.point, s, y)
	d.point.Learned++
	for _, slot := range d.ownSlots {
		if t, _ := d.state.Get(slot.Name); !allFinite(t) {
			clear(t.Bytes)
			d.point.Learned = 0
		}
	}
}

func allFinite(t tensor.Tensor) bool {
	if t.Type == tensor.Float64 {
		return !slices.ContainsFunc(tensor.Values[float64](t), func(x float64) bool { return !finite(x) })
	}
	return t.Type != tensor.Float32 || vec.AllFinite(tensor.Values[float32](t))
}

// hessianVector treats the weights that the l1 penalty pins at zero as uncoupled, with curvature 1.
func (d *searchDriver) hessianVector(ctx context.Context, dst, v []float32) error {
	free := d.spare
	copy(free, v)
	d.penalty.dropPinned(free, d.here.weights, d.point.Gradient)
	product, err := d.objective.(Curvature).HessianVector(ctx, d.here.weights, free)
	if err != nil {
		return err
	}
	vec.ScaleTo(dst, product.Gradient, float32(1/product.Weight))
	d.penalty.addCurvature(dst, free)
	d.penalty.dropPinned(dst, d.here.weights, d.point.Gradient)
	vec.SubTo(free, v, free)
	vec.Add(dst, free)
	return nil
}
