package main

import (
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// ddpResult is what peers/ddp_train.py prints.
type ddpResult struct {
	Rate        float64 `json:"samples_per_s"`
	Memory      float64 `json:"peak_rss_mib"`
	FirstStepAt float64 `json:"first_step_at"`
	Loading     float64 `json:"load_s"`
}

// training compares a reference job with PyTorch DDP, and with one PyTorch process of 2 threads.
func training(job string, length int) func(*bench) {
	return func(b *bench) {
		var lone figures
		rate, ddp := b.train(job, length, func() { lone.add(b.torch(job, 1, 2).Rate) })
		lone.print("one PyTorch process of 2 threads", "samples/s")
		printRatio("speed, Lockstep over that process", rate, lone)
		b.overDDP.add(rate.median() / ddp.median())
		b.overLone.add(rate.median() / lone.median())
	}
}

// others compares with DDP on models that were chosen after the tuning, and before they were timed. Tune nothing to them.
func (b *bench) others() {
	var overDDP figures
	for _, other := range []struct {
		job    string
		length int
	}{{"tanh", 250}, {"lenet", 400}, {"vgg", 30}, {"gpt-long", 18}} {
		fmt.Printf(" %s\n", other.job)
		rate, ddp := b.train(other.job, other.length, func() {})
		overDDP.add(rate.median() / ddp.median())
	}
	overDDP.printMean("the others' speed over DDP")
}

// printMean writes the geometric mean and the least of some ratios, if there are several.
func (f figures) printMean(what string) {
	if len(f) < 2 {
		return
	}
	product := 1.0
	for _, ratio := range f {
		product *= ratio
	}
	fmt.Printf("%s, on %d jobs: geometric mean %.3g x, least %.3g x\n", what, len(f), math.Pow(product, 1/float64(len(f))), slices.Min(f))
}

func (b *bench) torch(job string, processes, threads int) (result ddpResult) {
	b.peer(fmt.Sprintf(`OMP_NUM_THREADS=%d isolated "$TORCH/torchrun" --standalone --local-addr 127.0.0.1 --nproc-per-node %d `+
		`bench/peers/ddp_train.py %s --threads %[1]d`, threads, processes, job), &result)
	return result
}

// textArgs gives a job that reads a text some random bytes, as the peer has.
func (b *bench) textArgs(job string) []string {
	if !strings.HasPrefix(job, "gpt") {
		return nil
	}
	text := make([]byte, 1<<20)
	_, _ = rand.Read(text)
	check(os.WriteFile(b.path("text"), text, 0o644))
	return []string{"--set=data.train.text=" + b.path("text")}
}

// train compares 2 workers of 1 thread with PyTorch DDP: speed, peak memory and time to the first step. It calls also in each round.
// Lockstep's rate includes its first steps, which the peer leaves out as warm-up.
func (b *bench) train(job string, length int, also func()) (rate, peerRate figures) {
	args := append(b.textArgs(job), steps(length))
	// Neither side is timed while it installs or fills a cache.
	b.peer("echo 0", new(int))
	b.start(job, 2, append(args, steps(1))...).finish()

	var memory, launch, peerMemory, peerLaunch figures
	for range b.rounds {
		launched := time.Now()
		ddp := b.torch(job, 2, 1)
		peerRate.add(ddp.Rate)
		peerMemory.add(ddp.Memory)
		peerLaunch.add(ddp.FirstStepAt - float64(launched.UnixNano())/1e9 - ddp.Loading)

		run := b.start(job, 2, args...)
		ring := run.await("ring")
		launch.add(run.await("progress").Time.Sub(run.Started).Seconds())
		// The first worker also holds the checkpoint, so it is the larger.
		var peak float64
		for now := 1.0; now > 0; time.Sleep(10 * time.Millisecond) {
			now = mebibytes(ring.Workers[0].PID, "VmHWM")
			peak = max(peak, now)
		}
		memory.add(peak)
		rate.add(run.finish().Rate)
		also()
	}
	rate.print("Lockstep", "samples/s")
	peerRate.print("DDP", "samples/s")
	printRatio("speed, Lockstep over DDP", rate, peerRate)
	memory.print("Lockstep's peak memory in a worker", "MiB")
	peerMemory.print("DDP's", "MiB")
	printRatio("memory, Lockstep over DDP", memory, peerMemory)
	launch.print("Lockstep's launch to first step", "s")
	peerLaunch.print("torchrun's, less its loading of data", "s")
	printRatio("launch, Lockstep over torchrun", launch, peerLaunch)
	return rate, peerRate
}
