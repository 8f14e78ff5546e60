// Command bench times Lockstep and its peers in turn, and prints the ratios.
// docs/performance.md says what each benchmark measures, and holds the figures.
//
//	go run ./bench [-rounds N] [BENCHMARK...]
//
// Run it from the repository's root, as root on Debian with micromamba: peers/env.sh
// installs PyTorch and Fashion-MNIST, and gives the peers a network of their own.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// benchmarks are run by name. Each gets its default number of rounds unless -rounds says otherwise.
var benchmarks = map[string]struct {
	rounds int
	run    func(*bench)
}{
	"mlp":        {3, training("mlp", 1500)},
	"wide":       {3, training("wide", 70)},
	"cnn":        {3, training("cnn", 70)},
	"gpt":        {3, training("gpt", 50)},
	"allreduce":  {3, (*bench).allreduce},
	"others":     {3, (*bench).others},
	"torch":      {3, (*bench).torchJobs},
	"torch-kill": {7, (*bench).torchKill},
	"commands":   {1, (*bench).commands},
	"scaling":    {5, (*bench).scaling},
	"kill":       {11, (*bench).kill},
	"freeze":     {11, (*bench).freeze},
	"join":       {11, (*bench).join},
	"churn":      {11, (*bench).churn},
	"checkpoint": {5, (*bench).checkpoint},
	"preempt":    {11, (*bench).preempt},
	"crowd":      {21, crowd(1000, 100)},
	"crowd-max":  {21, crowd(4096, 1000)},
	"chaos":      {50, (*bench).chaos},
	"soak":       {20, (*bench).soak},
}

var byDefault = []string{"mlp", "wide", "cnn", "gpt"}

// bench is what every benchmark works with.
type bench struct {
	ctx     context.Context
	rounds  int
	scratch string
	// overDDP and overLone hold Lockstep's speed over PyTorch's, for each reference job so far.
	overDDP, overLone figures
}

// failure is how check abandons a benchmark.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func main() {
	rounds := flag.Int("rounds", 0, "how often to repeat each measurement (minutes, for soak)")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = byDefault
	}
	if err := run(names, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(names []string, rounds int) (err error) {
	for _, name := range names {
		if _, ok := benchmarks[name]; !ok {
			return fmt.Errorf("there is no benchmark %q; the choices are %v", name, slices.Sorted(maps.Keys(benchmarks)))
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{ctx: ctx}
	if b.scratch, err = os.MkdirTemp("", "lockstep-bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.scratch) }()
	defer func() {
		if cause := recover(); cause != nil {
			var ok bool
			if err, ok = cause.(failure); !ok {
				panic(cause)
			}
		}
	}()
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", b.path("coord"), "./cmd/coord").CombinedOutput(); err != nil {
		return fmt.Errorf("building coord (is this the repository's root?): %s", output)
	}
	for _, name := range names {
		if b.rounds = rounds; rounds <= 0 {
			b.rounds = benchmarks[name].rounds
		}
		fmt.Printf("%s, %d rounds\n", name, b.rounds)
		benchmarks[name].run(b)
	}
	b.overDDP.printMean("speed over DDP")
	b.overLone.printMean("speed over one PyTorch process of 2 threads")
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.scratch, name) }

// figures are one quantity's measurements.
type figures []float64

func (f *figures) add(value float64) { *f = append(*f, value) }

func (f figures) median() float64 { return slices.Sorted(slices.Values(f))[len(f)/2] }

// print writes the median and the range on a line.
func (f figures) print(what, unit string) {
	fmt.Printf("  %-46s %10.6g %-10s (%.6g to %.6g)\n", what, round(f.median()), unit, round(slices.Min(f)), round(slices.Max(f)))
}

func round(value float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}

func printRatio(what string, a, b figures) {
	fmt.Printf("  %-46s %10.3g x\n", what, a.median()/b.median())
}
