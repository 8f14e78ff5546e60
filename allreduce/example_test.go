package allreduce_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Two workers, usually in two processes, add the vectors of three shards.
func Example() {
	shards := [][]float32{{1, 2}, {10, 20}, {100, 200}}

	var endpoints []*allreduce.Endpoint
	var members []allreduce.Member
	for _, held := range []int{2, 1} {
		endpoint, err := allreduce.Listen("127.0.0.1:0", "a secret that all members share")
		if err != nil {
			log.Panic(err)
		}
		defer func() { _ = endpoint.Close() }()
		endpoints = append(endpoints, endpoint)
		members = append(members, allreduce.Member{Address: endpoint.Addr(), Shards: held})
	}

	var workers sync.WaitGroup
	for rank, endpoint := range endpoints {
		workers.Go(func() {
			ctx := context.Background()
			ring, err := endpoint.Join(ctx, allreduce.Plan{Name: "example/1", Members: members, Rank: rank})
			if err != nil {
				log.Panic(err)
			}
			defer func() { _ = ring.Close() }()

			held, _ := ring.Shards()
			sum := tensor.Vector{Float32: make([]float32, 2)}
			if err := ring.Sum(ctx, 0, sum, tensor.Terms{Float32: vec.Stored(shards[held.From:held.To])}); err != nil {
				log.Panic(err)
			}
			fmt.Println(sum.Float32)
		})
	}
	workers.Wait()
	// Output:
	// [111 222]
	// [111 222]
}
