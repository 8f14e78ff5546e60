package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func ExampleTrain() {
	dir, err := os.MkdirTemp("", "digits")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	file, err := job.Load("../examples/digits.yaml", []string{"epochs=2"})
	if err != nil {
		log.Fatal(err)
	}
	trained, err := local.Train(context.Background(), file, local.Training{Dir: dir, Cache: dir, See: func(event *pb.Event) {
		if e := event.GetEval(); e != nil {
			fmt.Printf("epoch %d: accuracy %.2f\n", e.Epoch, e.Eval["accuracy"])
		}
	}})
	if err != nil {
		log.Fatal(err)
	}
	// `coord run ../examples/digits.yaml --set epochs=2` prints this digest too, on any number of workers.
	fmt.Println(trained.Step, "steps, digest", trained.Digest)
	// Output:
	// epoch 1: accuracy 0.87
	// epoch 2: accuracy 0.94
	// 46 steps, digest c1968e778010b5466c179e1ca3e4a46f
}
