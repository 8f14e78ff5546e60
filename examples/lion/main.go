// Command lion is Lockstep with one more optimizer. It plays both coord and worker:
//
//	go run . run digits.yaml --workers 2
package main

import "github.com/lockstep/lockstep/cli"

func main() { cli.Main() }
