// Command coord runs, serves and steers Lockstep jobs.
package main

import "github.com/lockstep/lockstep/cli"

func main() { cli.Main() }
