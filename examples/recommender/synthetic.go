package main

import (
	"context"
	"fmt"
	"math"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// tastes is how many hidden numbers each user and item has.
const tastes = 4

// SyntheticRatings makes up ratings of 1 to 5 stars, from hidden tastes and some noise. No person gave them.
type SyntheticRatings struct {
	Users int     `json:"users" range:"[1,1e6]"`
	Items int     `json:"items" range:"[1,1e6]"`
	Share float32 `json:"share" range:"(0,1]" help:"the chance that a user has rated an item"`
	Seed  uint64  `json:"seed"`
}

func init() { data.Register("synthetic_ratings", SyntheticRatings{Users: 300, Items: 200, Share: 0.3}) }

// Provide writes the table.
func (r SyntheticRatings) Provide(_ context.Context, to *data.Writer) error {
	to.Columns("user", "item", "rating")
	var likes, offers [tastes]float32
	for user := range uint64(r.Users) {
		random.New(r.Seed, "user", user).Normal(likes[:], 0, 0.7)
		for item := range uint64(r.Items) {
			draws := random.New(r.Seed, "rating", user, item)
			if draws.Float32(0) >= r.Share {
				continue
			}
			random.New(r.Seed, "item", item).Normal(offers[:], 0, 0.7)
			stars := math.Round(3 + vec.Dot(likes[:], offers[:]) + float64(draws.Float32(1)) - 0.5)
			if err := to.Row(fmt.Sprint("u", user), fmt.Sprint("i", item), min(5, max(1, stars))); err != nil {
				return err
			}
		}
	}
	return nil
}
