// Command clicks writes clicks.csv.gz, a synthetic log of advertisements shown and clicked.
//
//	go run ./examples/data/clicks | gzip -9n > examples/data/clicks.csv.gz
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/tensor/portable"
	"github.com/lockstep/lockstep/tensor/random"
)

const rows, users, ads, seed = 16_000, 50_000, 5_000, 1

var devices = []string{"phone", "tablet", "desktop"}

// popular turns a uniform number into an id below limit, drawn about in proportion to 1/id, so most ids are rare.
func popular(limit, uniform float64) uint64 { return uint64(portable.Pow(limit, uniform)) }

// appeal is an id's hidden effect on the log-odds of a click.
func appeal(column string, id uint64) float64 {
	var effect [1]float32
	random.New(seed, column, id).Normal(effect[:], 0, 1)
	return float64(effect[0])
}

func main() {
	out := bufio.NewWriter(os.Stdout)
	_, _ = fmt.Fprintln(out, "user,ad,device,position,clicked")
	for row := range uint64(rows) {
		stream := random.New(seed, "row", row)
		uniform := func(i uint64) float64 { return float64(stream.Float32(i)) }
		user, ad := popular(users, uniform(0)), popular(ads, uniform(1))
		device, position := stream.Uint64(2)%uint64(len(devices)), stream.Uint64(3)%8
		logOdds := appeal("user", user) + appeal("ad", ad) - float64(2*device+position)/5
		clicked := "no"
		if uniform(4) < 1/(1+portable.Exp(-logOdds)) {
			clicked = "yes"
		}
		_, _ = fmt.Fprintf(out, "u%d,a%d,%s,%d,%s\n", user, ad, devices[device], position+1, clicked)
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
