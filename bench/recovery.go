package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/lockstep/lockstep/internal/drive"
)

// outage strikes one of three workers mid-reduce, and returns the milliseconds until the next finished step.
func (b *bench) outage(kind string, round int) (milliseconds float64, done drive.Event) {
	run := b.start("mlp", 3, steps(300), "--no-respawn", fmt.Sprintf("--fault=%s:worker=%d,step=150,phase=reduce", kind, round%3))
	before, fault := run.await("ring"), run.await("fault")
	for _, seat := range run.await("ring").Workers {
		if !slices.ContainsFunc(before.Workers, func(s drive.Seat) bool { return s.PID == seat.PID }) {
			check(errors.New("a survivor was restarted"))
		}
	}
	return run.await("progress", drive.After(before)).Time.Sub(fault.Time).Seconds() * 1e3, run.finish()
}

func (b *bench) kill() {
	var lost, redone, peerLost, peerRedone figures
	for round := range b.rounds {
		var torchrun struct {
			Seconds float64 `json:"fault_to_step_s"`
			Redone  float64 `json:"steps_redone"`
			Failure string  `json:"failure"`
		}
		b.peer(`isolated "$TORCH/python" bench/peers/torchrun_recovery.py --fault kill --tuned`, &torchrun)
		if torchrun.Failure != "" {
			fmt.Println("  a round of torchrun's is left out:", torchrun.Failure)
		} else {
			peerLost.add(torchrun.Seconds * 1e3)
			peerRedone.add(torchrun.Redone)
		}
		milliseconds, done := b.outage("kill", round)
		lost.add(milliseconds)
		redone.add(float64(done.Redone))
	}
	lost.print("Lockstep, SIGKILL to the next finished step", "ms")
	redone.print("  and redone", "steps")
	if len(peerLost) > 0 {
		peerLost.print("tuned torchrun", "ms")
		peerRedone.print("  and redone", "steps")
		printRatio("torchrun over Lockstep", peerLost, lost)
	}
}

func (b *bench) freeze() {
	var lost figures
	for round := range b.rounds {
		milliseconds, _ := b.outage("freeze", round)
		lost.add(milliseconds)
	}
	lost.print("SIGSTOP to the next finished step", "ms")
}

// join times the gap between the last step of a ring of two and the first of a ring of three.
func (b *bench) join() {
	var pause figures
	for range b.rounds {
		run := b.start("mlp", 2, steps(300), "--fault=join:step=150")
		run.finish()
		progress := run.Events("progress")
		first := slices.IndexFunc(progress, drive.After(progress[0]))
		pause.add(progress[first].Time.Sub(progress[first-1].Time).Seconds() * 1e3)
	}
	pause.print("the ring's pause, with the step after it", "ms")
}

// churn kills one of four workers every two seconds.
func (b *bench) churn() {
	var calm, churned, kills figures
	for range b.rounds {
		undisturbed := b.start("mlp", 4).finish()
		calm.add(undisturbed.Rate)

		run := b.start("mlp", 4, "--expect-digest", undisturbed.Digest)
		run.await("progress")
		killed := 0
		// Starting one second in gives a run of any length its fair share of kills.
		for time.Sleep(time.Second); len(run.Events("done"))+len(run.Events("failed")) == 0 && b.ctx.Err() == nil; time.Sleep(2 * time.Second) {
			seats := run.ring().Workers
			if syscall.Kill(seats[rand.N(len(seats))].PID, syscall.SIGKILL) == nil {
				killed++
			}
		}
		churned.add(run.finish().Rate)
		kills.add(float64(killed))
	}
	calm.print("undisturbed", "samples/s")
	churned.print("with a kill every 2 s", "samples/s")
	kills.print("  in each run", "kills")
	printRatio("the share of speed kept", churned, calm)
}

// checkpoint times the steps of wide around its checkpoints. The stall is the delay to the
// step after one, and the cost is that to eight. On a machine with no spare core,
// both include the processor time of the upload and the write.
func (b *bench) checkpoint() {
	const every, length = 16, 73
	var step, stall, cost figures
	for range b.rounds {
		took := b.start("wide", 2, steps(length), fmt.Sprint("--set=checkpoint.every=", every)).stepTimes()
		for at := every; at < length; at += every {
			usual := took[at-every/2 : at].median()
			step.add(usual)
			stall.add(took[at] - usual)
			cost.add(floats.Sum(took[at:at+every/2]) - usual*every/2)
		}
	}
	step.print("a step", "ms")
	stall.print("a checkpoint's stall", "ms")
	cost.print("its cost to the next eight steps", "ms")
}
