// Command worker trains for a Lockstep cluster.
package main

import "github.com/lockstep/lockstep/cli"

func main() { cli.Worker() }
