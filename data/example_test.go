package data_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
)

// products is the multiplication table. A source might as well yield the result of a query.
type products struct {
	UpTo int `json:"up_to" range:"[1,1000]" help:"the largest factor"`
}

func init() { data.Register("products", products{UpTo: 10}) }

func (p products) Provide(_ context.Context, to *data.Writer) error {
	to.Columns("a", "b", "product")
	for a := 1; a <= p.UpTo; a++ {
		for b := 1; b <= p.UpTo; b++ {
			if err := to.Row(a, b, a*b); err != nil {
				return err
			}
		}
	}
	return nil
}

// A program registers a source of its own. Sealing a job runs it, and leaves its rows in the cache.
func Example() {
	dir, err := os.MkdirTemp("", "products")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	file, err := job.Parse(`
data: {train: {products: {up_to: 12}, label: product, categorical: [b]}, holdout: 0.25}
model: {layers: [{dense: 1}], loss: mse}
epochs: 1`)
	if err != nil {
		log.Fatal(err)
	}
	cache, err := data.OpenCache(dir)
	if err != nil {
		log.Fatal(err)
	}
	spec, err := file.Seal(context.Background(), cache, "")
	if err != nil {
		log.Fatal(err)
	}
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = dataset.Close() }()
	fmt.Println(dataset.Train.Rows(), "rows to train on,", dataset.Eval.Rows(), "held out")
	for _, column := range dataset.Schema.Columns {
		fmt.Println(column.Name, column.Kind, column.Width())
	}
	// Output:
	// 108 rows to train on, 36 held out
	// a number 1
	// b category 12
}
