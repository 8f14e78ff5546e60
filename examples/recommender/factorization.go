package main

import (
	"errors"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Factorization predicts a rating as the product of a user's vector and an item's, plus a bias for each, as in
// Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems" (2009).
type Factorization struct {
	Rank int `json:"rank" range:"[1,1024]" help:"the length of each vector"`
}

func init() { model.Register("factorization", Factorization{Rank: 16}) }

// Version is part of the run id, and keeps builds with other arithmetic out of a job.
func (Factorization) Version() string { return "1" }

// Task has the label read as a number.
func (Factorization) Task() data.Task { return data.Regression }

// Declare gives each user and item a row. Row 0 is for those that training never saw, and starts at 0.
func (f Factorization) Declare(schema *data.Schema) ([]model.Parameter, error) {
	columns := schema.Columns
	if len(columns) != 2 || columns[0].Kind != data.Category || columns[1].Kind != data.Category {
		return nil, errors.New("needs a table with two inputs, the user and the item: list them under `categorical`, and the others under `ignore`")
	}
	users, items := 1+len(columns[0].Categories), 1+len(columns[1].Categories)
	vectors := func(values []float32, stream random.Stream) { stream.Normal(values[f.Rank:], 0, 0.1) }
	return []model.Parameter{
		{Name: "user.weight", Shape: []int{users, f.Rank}, Init: vectors},
		{Name: "item.weight", Shape: []int{items, f.Rank}, Init: vectors},
		{Name: "user.bias", Shape: []int{users}},
		{Name: "item.bias", Shape: []int{items}},
	}, nil
}

// Compute predicts a shard's ratings, and adds up their squared errors and the gradients of those.
func (f Factorization) Compute(s *model.Shard) (model.Loss, error) {
	vector := func(table []float32, code int) []float32 { return table[code*f.Rank:][:f.Rank] }
	loss := model.Loss{Weight: float64(s.Rows())}
	for row := range s.Rows() {
		user, item := s.Code(row, 0), s.Code(row, 1)
		p, q := vector(s.Weights("user.weight"), user), vector(s.Weights("item.weight"), item)
		rating := float32(vec.Dot(p, q)) + s.Weights("user.bias")[user] + s.Weights("item.bias")[item]
		s.Outputs(row)[0] = rating

		miss := rating - s.Targets(row)[0]
		loss.Sum += float64(miss * miss) // the conversion keeps the compiler from fusing the two
		slope := miss + miss
		vec.AddScaled(vector(s.Gradient("user.weight"), user), slope, q)
		vec.AddScaled(vector(s.Gradient("item.weight"), item), slope, p)
		s.Gradient("user.bias")[user] += slope
		s.Gradient("item.bias")[item] += slope
	}
	return loss, nil
}
