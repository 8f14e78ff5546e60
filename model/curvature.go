package model

import "github.com/lockstep/lockstep/tensor"

// Curved is a Model that may have exact Hessian-vector products, which Newton's methods need.
type Curved interface {
	Model

	// HasCurvature reports whether HessianVector may be called.
	HasCurvature() bool

	// CurvatureScratch estimates the bytes that HessianVector needs for so many shards.
	CurvatureScratch(shards int) int64

	// HessianVector is like Gradient, but yields each shard's Hessian times v.
	HessianVector(weights, v []float32, batch Batch, losses []Loss) (tensor.Folder, error)
}

// HasCurvature reports whether m is a Curved model whose HessianVector may be called.
func HasCurvature(m Model) bool {
	curved, ok := m.(Curved)
	return ok && curved.HasCurvature()
}
