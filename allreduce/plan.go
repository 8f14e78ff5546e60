package allreduce

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/tensor"
)

// defaultTimeout matches the silence after which a coordinator takes a worker for dead.
const defaultTimeout = 2 * time.Second

// Plan describes a ring to one of its members. All get the same Name and Members.
type Plan struct {
	// Name must be new for each ring, so that links of an earlier one are refused.
	Name string
	// Members hold the shards in order: the first holds the run that starts at shard 0.
	Members []Member
	// Rank is this member's index in Members.
	Rank int
	// Timeout is how long a link may be silent, or take to open. Zero means 2 s.
	Timeout time.Duration
}

// Member is one worker of a ring.
type Member struct {
	Address string // of its Endpoint
	Shards  int    // how many it holds; at least 1
}

// LinkError reports that the link from one rank to the next is broken, silent,
// corrupt, or carries something other than what its receiver expects.
type LinkError struct {
	From, To int
	Err      error

	fromAddress, toAddress string
}

func (e *LinkError) Error() string {
	return fmt.Sprintf("ring link from rank %d (%s) to rank %d (%s): %v", e.From, e.fromAddress, e.To, e.toAddress, e.Err)
}

func (e *LinkError) Unwrap() error { return e.Err }

func (p *Plan) check() error {
	if p.Rank < 0 || p.Rank >= len(p.Members) {
		return fmt.Errorf("rank %d is not in a ring of %d members: ranks count from 0", p.Rank, len(p.Members))
	}
	if p.Timeout != 0 && p.Timeout < time.Millisecond {
		return errors.New("a ring's timeout must be a millisecond or more, or zero for the default")
	}
	for rank, m := range p.Members {
		if m.Shards < 1 {
			return fmt.Errorf("rank %d (%s) holds %d shards: give it at least one, or leave it out of the ring", rank, m.Address, m.Shards)
		}
	}
	return nil
}

func (p *Plan) successor() int   { return (p.Rank + 1) % len(p.Members) }
func (p *Plan) predecessor() int { return (p.Rank + len(p.Members) - 1) % len(p.Members) }

func (p *Plan) shards() (held tensor.Run, total int) {
	for rank, m := range p.Members {
		if rank == p.Rank {
			held = tensor.Run{From: total, To: total + m.Shards}
		}
		total += m.Shards
	}
	return held, total
}

func (p *Plan) id() uint64 { return xxh3.HashString(p.Name) }

// layout is equal at both ends of the link to a rank if they agree on who holds what.
// Addresses are left out, since members may know each other by different ones.
func (p *Plan) layout(to int) uint64 {
	b := binary.AppendUvarint(nil, uint64(to))
	for _, m := range p.Members {
		b = binary.AppendUvarint(b, uint64(m.Shards))
	}
	return xxh3.Hash(b)
}

// hasCoreEach reports whether the members on this host could all run at once.
func (p *Plan) hasCoreEach() bool {
	here, _, _ := net.SplitHostPort(p.Members[p.Rank].Address)
	local := 0
	for _, m := range p.Members {
		if host, _, _ := net.SplitHostPort(m.Address); host == here {
			local++
		}
	}
	return local <= usableCores()
}

func (p *Plan) incomingError(err error) error { return p.linkError(p.predecessor(), p.Rank, err) }
func (p *Plan) outgoingError(err error) error { return p.linkError(p.Rank, p.successor(), err) }

func (p *Plan) linkError(from, to int, err error) error {
	return &LinkError{From: from, To: to, Err: err, fromAddress: p.Members[from].Address, toAddress: p.Members[to].Address}
}
