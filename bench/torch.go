package main

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/internal/drive"
)

// torchArgs makes a reference job train the very module that DDP does, with the same Python.
func (b *bench) torchArgs(job string, shards int) []string {
	var python string
	b.peer(`echo "\"$TORCH/python\""`, &python)
	// As for the peer: these would hold OpenBLAS to slower kernels.
	check(os.Unsetenv("OPENBLAS_CORETYPE"))
	check(os.Unsetenv("OPENBLAS_L2_SIZE"))
	return append(b.textArgs(job), "--python", python, fmt.Sprint("--set=shards=", shards), "--set=data.eval=null", "--set=data.holdout=null",
		fmt.Sprintf("--set=model={name: torch, file: ../peers/ddp_train.py, args: {workload: %s}}", job))
}

// torchJobs compares the reference models, written in PyTorch, under Lockstep and under DDP, and gives the cost of more shards.
func (b *bench) torchJobs() {
	var overDDP figures
	for _, reference := range []struct {
		job    string
		length int
	}{{"mlp", 1500}, {"wide", 60}, {"cnn", 60}, {"gpt", 40}} {
		fmt.Printf(" %s\n", reference.job)
		rate := func(shards int) float64 {
			return b.start(reference.job, 2, append(b.torchArgs(reference.job, shards), steps(reference.length))...).finish().Rate
		}
		var ours, ddp figures
		for range b.rounds {
			ddp.add(b.torch(reference.job, 2, 1).Rate)
			ours.add(rate(2))
		}
		ours.print("Lockstep, 2 shards", "samples/s")
		ddp.print("DDP", "samples/s")
		printRatio("speed, Lockstep over DDP", ours, ddp)
		printRatio("speed, 8 shards (one run) over 2", figures{rate(8)}, ours)
		overDDP.add(ours.median() / ddp.median())
	}
	overDDP.printMean("PyTorch modules' speed over DDP")
}

// torchKill times the recovery of a PyTorch job from SIGKILL of one of two workers, and of one's Python child.
func (b *bench) torchKill() {
	for _, victim := range []string{"a worker", "a worker's child"} {
		var lost, step, excess figures
		for round := range b.rounds {
			run := b.start("mlp", 2, append(b.torchArgs("mlp", 2), steps(100000), "--set=epochs=null", "--no-respawn")...)
			before := run.await("ring")
			run.await("progress")
			time.Sleep(300 * time.Millisecond)
			pid := before.Workers[round%2].PID
			if victim != "a worker" {
				var err error
				pid, err = drive.ChildOf(pid)
				check(err)
			}
			struck := time.Now()
			check(syscall.Kill(pid, syscall.SIGKILL))
			first := run.await("progress", drive.After(before))
			later := run.await("progress")
			run.End()
			if later.Generation != first.Generation {
				check(fmt.Errorf("the surviving ring lasted only to step %d", first.Step))
			}
			lost.add(first.Time.Sub(struck).Seconds() * 1e3)
			step.add(later.Time.Sub(first.Time).Seconds() * 1e3 / float64(later.Step-first.Step))
			excess.add(lost[round] - 2*step[round])
		}
		lost.print("SIGKILL of "+victim+" to the next step", "ms")
		step.print("  a step of the surviving ring", "ms")
		excess.print("  the time beyond two steps", "ms")
	}
}
