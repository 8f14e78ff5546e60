package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// link is a line rate, and what to time at it.
type link struct {
	megabits int
	burst    int // bytes that an idle link sends at once
	large    int // bytes of the sum that is to fill it
	repeats  int // calls of a smaller sum for each of that
	steps    int // of training
}

var (
	links     = []link{{100, 8 << 10, 2 << 20, 3, 12}, {1000, 80 << 10, 16 << 20, 6, 60}}
	ringSizes = []int{2, 4, 8}
)

// scaling times sums and training steps on hosts with slow links. Its rounds are the calls of the largest sum.
func (b *bench) scaling() {
	b.peer(fmt.Sprintf("go build -o %q ./bench/sums && echo 0", b.path("sums")), new(int))
	for _, line := range links {
		fmt.Printf(" %d Mbit/s\n", line.megabits)
		b.scaleSums(line)
		b.scaleTraining(line)
	}
}

func (b *bench) scaleSums(line link) {
	fmt.Println("  ranks     KiB  Lockstep ms   Gloo ms   speed  the busiest link's share of the line rate")
	var timed []timedSum
	for _, ranks := range ringSizes {
		// The blocks are those of docs/allreduce.md.
		sums := []ringSum{
			{ranks, 1 << 10, 1, line.burst}, {ranks, 120 << 10, 1, line.burst}, {ranks, 256 << 10, 4, line.burst}, {ranks, line.large, 32, line.burst},
		}
		var sizes, ring []string
		for _, s := range sums {
			sizes = append(sizes, fmt.Sprintf("%d:%d", s.bytes, b.rounds*min(line.large/s.bytes, line.repeats)))
		}
		for host := range ranks {
			ring = append(ring, hostIP(host)+":7000")
		}
		var own, gloo []float64
		b.onLAN(ranks, line, func(l *lan) {
			own = l.timeSums(fmt.Sprintf("SUMS_RING=%s %q", strings.Join(ring, ","), b.path("sums")), sizes)
			gloo = l.timeSums(fmt.Sprintf(`GLOO_SOCKET_IFNAME=eth0 MASTER_ADDR=%s MASTER_PORT=7001 WORLD_SIZE=%d "$TORCH/python" bench/peers/gloo_allreduce.py`, hostIP(0), ranks), sizes)
		})
		for i, s := range sums {
			timed = append(timed, timedSum{s, own[i] / 1e6})
			fmt.Printf("  %5d %7d %12.4g %9.4g %6.2fx %6.1f%%\n", ranks, s.bytes>>10, own[i]/1e3, gloo[i]/1e3, gloo[i]/own[i], 100*8*s.load()/own[i]/float64(line.megabits))
		}
	}
	printCostModel(timed)
}

// timeSums runs a program on every host, with its RANK, and returns the microseconds that rank 0 prints.
// If one fails, the others are ended, since they would wait for it.
func (l *lan) timeSums(program string, sizes []string) (medians []float64) {
	var script string
	for host := range l.hosts {
		script += fmt.Sprintf("{ isolated ip netns exec %s env RANK=%d %s %s || kill 0; } & ", l.namespace(host), host, program, strings.Join(sizes, " "))
	}
	l.peer("{ "+script+"wait; }", &medians)
	return medians
}

func (b *bench) scaleTraining(line link) {
	fmt.Println("  workers  a step of mlp with a batch of 32: float32 ms   bf16 ms   ratio")
	for _, workers := range ringSizes {
		b.onLAN(workers, line, func(l *lan) {
			coord, address, dir := b.path("coord"), hostIP(theSwitch)+":7480", b.path("cluster")
			check(os.RemoveAll(dir))
			l.startOn(theSwitch, coord, "serve", "--listen", address, "--dir", dir)
			for host := range workers {
				l.startOn(host, coord, "worker", "--join", address, "--threads", "1")
			}
			step := func(wire string) float64 {
				return lockstep{l.startOn(theSwitch, coord, "submit", filepath.Join("bench", "jobs", "mlp.yaml"), "--addr", address, "--wait", "--json",
					"--set=name="+wire, "--set=wire="+wire, "--set=batch=32", fmt.Sprint("--set=workers.min=", workers), steps(line.steps)), b}.stepTimes().median()
			}
			exact, rounded := step("float32"), step("bf16")
			fmt.Printf("  %7d %45.4g %9.4g %7.2f\n", workers, exact, rounded, rounded/exact)
		})
	}
}
