package data

import "math/bits"

const (
	// Fewer rounds, or a smaller domain, leave some orders of a few rows likelier than others.
	feistelRounds = 8
	minDomainBits = 8
)

// permutation is a keyed shuffle of [0, n) that needs no array: a Feistel network
// over the next power of two, applied again until the result is below n.
type permutation struct {
	n                 uint64
	lowBits, highBits int
	keys              [feistelRounds]uint64
}

// newPermutation returns one of a family of permutations; another seed or member gives an unrelated one.
func newPermutation(n int, seed, member uint64) permutation {
	domain := max(bits.Len(uint(n-1)), minDomainBits)
	p := permutation{n: uint64(n), lowBits: domain / 2, highBits: domain - domain/2}
	key := mix(mix(seed) + member)
	for i := range p.keys {
		p.keys[i] = mix(key + uint64(i))
	}
	return p
}

func (p *permutation) at(i int) int {
	for x := uint64(i); ; {
		high, low := x>>p.lowBits, x&(1<<p.lowBits-1)
		for round := 0; round < feistelRounds; round += 2 {
			high ^= mix(low+p.keys[round]) >> (64 - p.highBits)
			low ^= mix(high+p.keys[round+1]) >> (64 - p.lowBits)
		}
		if x = high<<p.lowBits | low; x < p.n {
			return int(x)
		}
	}
}

// mix spreads every bit of x over the high bits of the result.
func mix(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	return (x ^ x>>32) * 0xd6e8feb86659fd93
}
