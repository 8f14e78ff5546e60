package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"time"
)

// ddpResult is what peers/ddp_train.py prints.
type ddpResult struct {
	Rate        float64 `json:"samples_per_s"`
	Memory      float64 `json:"peak_rss_mib"`
	FirstStepAt float64 `json:"first_step_at"`
	Loading     float64 `json:"load_s"`
}

// training compares 2 workers of 1 thread with PyTorch DDP: speed, peak memory and time to the first step.
// Lockstep's rate includes its first steps, which the peer leaves out as warm-up.
func training(job string, length int) func(*bench) {
	return func(b *bench) {
		args := []string{steps(length)}
		if job == "gpt" {
			text := make([]byte, 1<<20)
			_, _ = rand.Read(text)
			check(os.WriteFile(b.path("text"), text, 0o644))
			args = append(args, "--set=data.train.text="+b.path("text"))
		}
		// Neither side is timed while it installs or fills a cache.
		b.peer("echo 0", new(int))
		b.start(job, 2, append(args, steps(1))...).finish()

		var rate, memory, launch, peerRate, peerMemory, peerLaunch figures
		for range b.rounds {
			var ddp ddpResult
			launched := time.Now()
			b.peer(fmt.Sprintf(`isolated "$TORCH/torchrun" --standalone --local-addr 127.0.0.1 --nproc-per-node 2 bench/peers/ddp_train.py %s`, job), &ddp)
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
	}
}
