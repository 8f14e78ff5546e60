package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/drive"
	"github.com/lockstep/lockstep/internal/home"
)

// tourRows are the sizes of the small and the large input.
var tourRows = [2]int{1000, 500_000}

// tour is a user's way through every reader and command, on inputs of one size.
type tour struct {
	*bench
	dir  string
	rows int
	// order lists what was timed, and times holds its milliseconds.
	order []string
	times map[string]figures
}

// commands times every reader and command, from the start of its process to its end.
func (b *bench) commands() {
	var tours [2]*tour
	for i, rows := range tourRows {
		t := &tour{bench: b, dir: b.path(fmt.Sprint("tour", i)), rows: rows, times: map[string]figures{}}
		writeInputs(t.dir, rows)
		for range b.rounds {
			check(os.RemoveAll(filepath.Join(t.dir, "out")))
			t.here()
			t.onCluster()
		}
		tours[i] = t
	}
	fmt.Printf("  %-46s %8d %8d rows, with 1 image for %d rows and %d bytes of text for each\n", "median milliseconds", tourRows[0], tourRows[1], rowsPerImage, textPerRow)
	for _, what := range tours[0].order {
		fmt.Printf("  %-46s %8.0f %8.0f\n", what, tours[0].times[what].median(), tours[1].times[what].median())
	}
}

func (t *tour) here() {
	for _, reader := range readers {
		t.time("read "+reader.name+" (check, not cached)", "check", reader.name+".yaml")
	}
	const model = "out/run/model.safetensors"
	t.time("check, cached", "check", "CSV.yaml")
	t.time("run, 1 epoch", "run", "CSV.yaml", "--dir=out/run")
	t.time("run, already trained", "run", "CSV.yaml", "--dir=out/run")
	t.time("run, 1 epoch more", "run", "CSV.yaml", "--dir=out/run", "--set=epochs=2")
	t.time("verify, 1 epoch", "verify", "out/run")
	t.time("predict", "predict", model, "table.csv")
	t.time("evaluate", "evaluate", model, "table.csv")
	t.time("compare, 2 optimizers", "compare", "CSV.yaml", "--optimizers=sgd,adam", "--dir=out/compare")
	t.time("run, 10 rounds of boost", "run", "Parquet.yaml", "--dir=out/boost", "--set=epochs=10")
	t.time("run, 1 step of gpt", "run", "text.yaml", "--dir=out/gpt", steps(1))
	t.time("generate, 1 byte for 250 rows", "generate", "out/gpt/model.safetensors", "--prompt=a", fmt.Sprint("--length=", t.rows/250))
	t.time("run, 1 step of rbm", "run", "IDX.yaml", "--dir=out/rbm", steps(1))
	t.time("generate, a picture", "generate", "out/rbm/model.safetensors", "--out=out/rbm.png")
	t.time("bench, --time 1ms", "bench", "CSV.yaml", "--time=1ms")
	t.time("optimizers", "optimizers")
	t.time("cache", "cache")
}

func (t *tour) onCluster() {
	const dir = "--dir=out/cluster"
	serve := t.launch("serve", dir, "--listen=127.0.0.1:0")
	defer serve.End()
	t.awaitLog(serve, "leading", 1)
	t.note("serve, until it leads", serve.Started)
	address, err := home.Read(filepath.Join(t.dir, "out/cluster", home.Address))
	check(err)
	worker := t.launch("worker", "--join="+address, "--token-file=out/cluster/"+home.Token)
	defer worker.End()
	t.awaitLog(worker, "joined", 1)
	t.note("worker, until it has joined", worker.Started)

	t.time("token", "token", dir)
	t.time("members", "members", dir)
	t.time("submit --wait, 1 epoch", "submit", "CSV.yaml", dir, "--wait")
	t.time("watch, a finished job", "watch", "job", dir)
	t.time("export", "export", "job", "out/exported.safetensors", dir)
	t.time("submit", "submit", "CSV.yaml", dir, "--set=epochs=1000000")
	t.awaitLog(worker, "training", 2)
	t.time("status", "status", dir)
	for _, command := range []string{"pause", "resume", "cancel"} {
		t.time(command, command, "job", dir)
	}
	t.time("cache clear", "cache", "clear")
}

// command is coord with a cache of its own, and none of the user's variables, which may name another cluster.
func (t *tour) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, t.path("coord"), args...)
	cmd.Dir = t.dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LOCKSTEP_") }),
		"LOCKSTEP_CACHE="+filepath.Join(t.dir, "out/cache"))
	return cmd
}

func (t *tour) launch(args ...string) *drive.Process {
	p, err := drive.Start(t.command(args...))
	check(err)
	return p
}

func (t *tour) time(what string, args ...string) {
	var stderr strings.Builder
	cmd, start := t.command(args...), time.Now()
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("coord %s: %w: %s", strings.Join(args, " "), err, &stderr))
	}
	t.note(what, start)
}

func (t *tour) note(what string, start time.Time) {
	if t.times[what] == nil {
		t.order = append(t.order, what)
	}
	t.times[what] = append(t.times[what], time.Since(start).Seconds()*1e3)
}

func (t *tour) awaitLog(p *drive.Process, phrase string, times int) {
	for deadline := time.Now().Add(time.Minute); strings.Count(p.Stderr(), phrase) < times; time.Sleep(time.Millisecond) {
		if check(t.ctx.Err()); time.Now().After(deadline) {
			check(fmt.Errorf("coord never logged %q: %s", phrase, p.Stderr()))
		}
	}
}
