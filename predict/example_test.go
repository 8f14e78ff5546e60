package predict_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/predict"
)

func Example() {
	model, err := predict.Load("testdata/fruit.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	for p, err := range model.Predict(context.Background(), data.Input{Path: "testdata/basket.csv", Keep: []string{"id"}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s %.1f\n", p.Kept[0], p.Class, p.Probabilities)
	}
	// Output:
	// A1 apple [1.0 0.0]
	// A2 lemon [0.0 1.0]
}
