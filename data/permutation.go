package data

import (
	"math/bits"

	"github.com/lockstep/lockstep/tensor/random"
)

const (
	// Fewer rounds, or a smaller domain, leave some orders of a few rows likelier than others.
	feistelRounds = 6
	minDomainBits = 8
)

// permutation is a keyed shuffle of [0, n) that needs no array: a Feistel network
// over the next power of two, applied again until the result is below n.
type permutation struct {
	n                 uint64
	lowBits, highBits int
	key               random.Stream
}

func newPermutation(n int, key random.Stream) permutation {
	domain := max(bits.Len(uint(n-1)), minDomainBits)
	return permutation{n: uint64(n), lowBits: domain / 2, highBits: domain - domain/2, key: key}
}

func (p *permutation) at(i int) int {
	lowMask, highMask := uint64(1)<<p.lowBits-1, uint64(1)<<p.highBits-1
	for x := uint64(i); ; {
		high, low := x>>p.lowBits, x&lowMask
		for round := uint64(0); round < feistelRounds; round += 2 {
			high ^= p.key.Uint64(round<<32|low) & highMask
			low ^= p.key.Uint64((round+1)<<32|high) & lowMask
		}
		if x = high<<p.lowBits | low; x < p.n {
			return int(x)
		}
	}
}
