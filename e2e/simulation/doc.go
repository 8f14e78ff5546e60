// Package simulation tests the real coordinator, worker and client, gRPC and TLS
// included, on an in-memory network with a fake clock. A judge apart from the
// replicas holds every step, checkpoint and result to a one-worker history.
//
// TestSeeds lets each seed pick a cluster and its faults:
//
//	go test ./e2e/simulation -run TestSeeds -seeds 10000 -timeout 1h
//
// A seed does not fix how Go schedules goroutines, so a replay may need several tries.
// The other tests each aim one fault, and say what must follow.
package simulation
