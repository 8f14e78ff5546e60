package optim

func init() { Register("bfgs", bfgs{inverseHessian{DefaultSearch()}}) }

type bfgs struct{ inverseHessian }

func (bfgs) Summary() string { return "quasi-Newton with a dense matrix, for small models" }

func (o bfgs) Learn(p *Point, s, y []float32) {
	o.correct(p, s, y, func(sy, yu float64) correction { return correction{a: (1 + yu/sy) / sy, b: -1 / sy} })
}
