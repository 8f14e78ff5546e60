package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// A program submits a job to a cluster, and follows it to its end.
func Example() {
	address, token, stop := startCluster() // as `coord serve` and a `worker` would
	defer stop()
	ctx := context.Background()

	cluster, err := client.New(client.Config{Addresses: []string{address}, Token: token})
	if err != nil {
		log.Fatal(err)
	}
	file, err := job.Load("../examples/digits.yaml", []string{"epochs=2"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := cluster.SubmitFile(ctx, file); err != nil {
		log.Fatal(err)
	}
	result, err := cluster.Watch(ctx, file.Name(), func(event *pb.Event) {
		if e := event.GetEval(); e != nil {
			fmt.Printf("epoch %d: accuracy %.2f\n", e.Epoch, e.Eval["accuracy"])
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Step, "steps, digest", result.Digest)
	// Output:
	// epoch 1: accuracy 0.87
	// epoch 2: accuracy 0.94
	// 46 steps, digest c1968e778010b5466c179e1ca3e4a46f
}
