package main

import (
	"testing"

	"github.com/lockstep/lockstep/optim/optimtest"
)

func TestLion(t *testing.T) { optimtest.Run(t, "lion", nil) }
