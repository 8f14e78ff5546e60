package optim

func init() {
	search := DefaultSearch()
	search.Wolfe = 0.1 // unlike BFGS, it recovers slowly from loose line searches
	Register("dfp", dfp{inverseHessian{search}})
}

type dfp struct{ inverseHessian }

func (dfp) Summary() string { return "the first quasi-Newton method, with a dense matrix" }

func (o dfp) Learn(p *Point, s, y []float32) {
	o.correct(p, s, y, func(sy, yu float64) correction { return correction{a: 1 / sy, c: -1 / yu} })
}
