// Command recommender is Lockstep with one more model, and a source of synthetic ratings to try it on.
// It plays both coord and worker:
//
//	go run . run ratings.yaml --workers 2
package main

import "github.com/lockstep/lockstep/cli"

func main() { cli.Main() }
