package layer

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor/vec"
)

// normShard is one shard's rows of a norm's sheets.
type normShard struct {
	*norm
	index, rows int
	lines       rowRange
}

func (n *norm) shard(i int) normShard {
	from, to := n.pass.Bounds[i], n.pass.Bounds[i+1]
	return normShard{n, i, to - from, rowRange{from, to, n.channels}}
}

func (s normShard) sheet(i int) []float32 { return s.lines.of(s.sheets[i]) }

func (s normShard) scopeMoments(i int) (mean, variance []float32) {
	return s.sheet(scopeSheets + 2*i), s.sheet(scopeSheets + 2*i + 1)
}

// usesRunning reports whether running statistics stand in for the shard's own. They do for a
// lone value too, which would otherwise be normalized to 0 and teach the layers before it nothing.
func (s normShard) usesRunning(over scope) bool {
	return over == overShard && (!s.pass.Training || s.rows*s.pixels == 1)
}

// average sets dst to factor times the mean of src over each scope.
func (s normShard) average(over scope, dst, src []float32, factor float32) {
	switch over {
	case overGroup:
		total := s.sheet(totals)[:len(src)/s.group]
		kernel.RowSum(total, src, s.group)
		vec.Scale(total, factor/float32(s.group))
		kernel.FillColumns(dst, total, s.group)
	case overShard:
		total := s.sheet(totals)[:s.channels]
		clear(total)
		kernel.AddRows(total, src, s.channels)
		vec.Scale(total, factor/float32(s.rows))
		kernel.FillRows(dst, total, s.channels)
	default:
		vec.ScaleTo(dst, src, factor)
	}
}

// blend finds means, scales and gains from ownMeans and ownVariances.
func (s normShard) blend() {
	if s.rows == 0 {
		return
	}
	ownMean, ownVariance, mean, scale, term := s.sheet(ownMeans), s.sheet(ownVariances), s.sheet(means), s.sheet(scales), s.sheet(terms)
	if s.running != nil && s.pass.Training {
		s.running.measure(s.pass.Statistics[s.index], ownMean, ownVariance, term)
	}
	clear(mean)
	clear(scale)
	for i, over := range s.scopes {
		scopeMean, scopeVariance := s.scopeMoments(i)
		if s.usesRunning(over) {
			kernel.FillRows(scopeMean, s.running.mean, s.channels)
			kernel.FillRows(scopeVariance, s.running.variance, s.channels)
		} else {
			s.average(over, scopeMean, ownMean, 1)
			vec.SubTo(term, ownMean, scopeMean)
			vec.Mul(term, term)
			vec.Add(term, ownVariance)
			s.average(over, scopeVariance, term, 1)
		}
		vec.AddScaled(mean, s.meanShares[i], scopeMean)
		vec.AddScaled(scale, s.varianceShares[i], scopeVariance)
	}
	kernel.InverseRoot(scale, scale, 1, s.eps)
	kernel.FillRows(s.sheet(gains), s.weight, s.channels)
	vec.Mul(s.sheet(gains), scale)
}

// spreadGradient finds the parameters' gradient, and levels and tilts, from what normRow.sumGradient left.
func (s normShard) spreadGradient() {
	gradient := s.of(s.index, s.stored)
	if s.rows == 0 {
		return
	}
	meanGrad, varianceGrad, gain, scale := s.sheet(meanGrads), s.sheet(varianceGrads), s.sheet(gains), s.sheet(scales)
	vec.Mul(varianceGrad, scale)
	if s.affine {
		weightGrad, biasGrad, _, _ := s.split(gradient)
		kernel.AddRows(weightGrad, varianceGrad, s.channels)
		kernel.AddRows(biasGrad, meanGrad, s.channels)
	}
	// From here on, these are -1 times the gradient of the mean, and -2 times that of the variance.
	vec.Mul(meanGrad, gain)
	vec.Mul(varianceGrad, gain)
	vec.Mul(varianceGrad, scale)
	if len(s.scopes) > 1 {
		s.learnShares(gradient)
	}

	level, tilt, term := s.sheet(levels), s.sheet(tilts), s.sheet(terms)
	clear(level)
	clear(tilt)
	for i, over := range s.scopes {
		if s.usesRunning(over) {
			continue
		}
		s.average(over, term, meanGrad, -s.meanShares[i]/float32(s.pixels))
		vec.Add(level, term)
		s.average(over, term, varianceGrad, -s.varianceShares[i]/float32(s.pixels))
		vec.Add(tilt, term)
		if len(s.scopes) > 1 { // the scope's tilt turns about its own mean
			scopeMean, _ := s.scopeMoments(i)
			offset := s.sheet(totals)
			vec.SubTo(offset, s.sheet(means), scopeMean)
			vec.Mul(term, offset)
			vec.Add(level, term)
		}
	}
}

// learnShares adds the gradient of the weights that mix the scopes.
func (s normShard) learnShares(gradient []float32) {
	var ofMeans, ofVariances [mostScopes]float64
	for i := range s.scopes {
		mean, variance := s.scopeMoments(i)
		ofMeans[i], ofVariances[i] = -vec.Dot(s.sheet(meanGrads), mean), float64(-0.5*vec.Dot(s.sheet(varianceGrads), variance))
	}
	_, _, meanWeightGrad, varWeightGrad := s.split(gradient)
	addSoftmaxGradient(meanWeightGrad, s.meanShares, ofMeans)
	addSoftmaxGradient(varWeightGrad, s.varianceShares, ofVariances)
}

func addSoftmaxGradient(sum, shares []float32, shareGrads [mostScopes]float64) {
	var mean float64
	for i, share := range shares {
		mean += float64(float64(share) * shareGrads[i])
	}
	for i, share := range shares {
		sum[i] += float32(float64(share) * (shareGrads[i] - mean))
	}
}
