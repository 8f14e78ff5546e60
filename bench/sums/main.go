// Command sums times Lockstep's float32 all-reduce between two processes, as the peers' programs time theirs.
// For each argument it makes so many calls on so many bytes, and it prints the median microseconds as a JSON list.
//
//	go run ./bench/sums BYTES:CALLS...
//
// Given SUMS_RING, a list of addresses with commas, and RANK, it is one rank of a ring that others start.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// firstVariable gives rank 1 the address of rank 0, which started it.
const firstVariable = "SUMS_FIRST"

const token = "a benchmark keeps no secrets"

func main() {
	if addresses := os.Getenv("SUMS_RING"); addresses != "" {
		onHosts(strings.Split(addresses, ","), must(strconv.Atoi(os.Getenv("RANK"))))
	} else {
		onLoopback()
	}
}

func onLoopback() {
	endpoint := must(allreduce.Listen("127.0.0.1:0", token))
	endpoint.Warn = func(err error) { log.Fatal(err) }
	first, second, rank := os.Getenv(firstVariable), endpoint.Addr(), 1
	if first == "" {
		first, rank = endpoint.Addr(), 0
		partner := exec.CommandContext(context.Background(), must(os.Executable()), os.Args[1:]...)
		partner.Env, partner.Stderr = append(os.Environ(), firstVariable+"="+first), os.Stderr
		stdout := must(partner.StdoutPipe())
		must(0, partner.Start())
		defer func() { must(io.Copy(io.Discard, stdout)); must(0, partner.Wait()) }()
		must(fmt.Fscanln(stdout, &second))
	} else {
		fmt.Println(second)
	}
	measure(endpoint, []string{first, second}, rank)
}

func onHosts(addresses []string, rank int) {
	endpoint := must(allreduce.Listen(addresses[rank], token))
	for tries := 1; ; tries++ { // Join needs a successor that listens
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addresses[(rank+1)%len(addresses)])
		if err == nil || tries == 1000 {
			must(0, must(conn, err).Close())
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	measure(endpoint, addresses, rank)
}

func measure(endpoint *allreduce.Endpoint, addresses []string, rank int) {
	ctx, plan := context.Background(), allreduce.Plan{Name: "sums", Rank: rank}
	for _, address := range addresses {
		plan.Members = append(plan.Members, allreduce.Member{Address: address, Shards: 1})
	}
	ring := must(endpoint.Join(ctx, plan))
	var medians []float64
	for _, argument := range os.Args[1:] {
		var bytes, calls int
		must(fmt.Sscanf(argument, "%d:%d", &bytes, &calls))
		medians = append(medians, median(ctx, ring, bytes/4, calls))
	}
	if rank == 0 {
		must(0, json.NewEncoder(os.Stdout).Encode(medians))
	}
}

func median(ctx context.Context, ring *allreduce.Ring, length, calls int) (microseconds float64) {
	sum, term := tensor.Vector{Float32: raw.Make[float32](length)}, raw.Make[float32](length)
	for i := range term {
		term[i] = 1
	}
	terms, times := tensor.Terms{Float32: vec.Stored{term}}, make([]time.Duration, calls)
	for i := range times {
		start := time.Now()
		must(0, ring.Sum(ctx, 0, sum, terms))
		times[i] = time.Since(start)
	}
	if _, shards := ring.Shards(); slices.Min(sum.Float32) != float32(shards) || slices.Max(sum.Float32) != float32(shards) {
		log.Fatal("the sum is wrong")
	}
	slices.Sort(times)
	return times[calls/2].Seconds() * 1e6
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
