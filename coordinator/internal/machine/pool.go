package machine

import (
	"cmp"
	"slices"
	"unique"
)

// kind is members that can run the same jobs. A cluster has few kinds, so
// whatever depends on a job and a member is worked out once for each.
type kind struct {
	members []*member
	// free is those that no claim has, the one to give first at the end.
	free []*member
	// loose counts those that no job was counting on.
	loose int
	// tried is the last search that has looked through it.
	tried int
}

// sortIntoKinds keeps the members' order.
func sortIntoKinds(members []*member) (kinds []*kind) {
	byAbility := map[unique.Handle[string]]*kind{}
	for _, w := range members {
		k := byAbility[w.ability]
		if k == nil {
			k = &kind{}
			byAbility[w.ability], kinds = k, append(kinds, k)
		}
		k.members = append(k.members, w)
	}
	return kinds
}

// claim is a job's part of a pool.
type claim struct {
	job   *run
	kinds []*kind
	// held is how many members it had before, and limit the most that it may have.
	held, limit int
	// count is how many it has so far, and quota how many it is to get.
	count, quota int
}

// pool matches members to the jobs that they can run.
type pool struct {
	members []*member
	kinds   []*kind
	claims  map[*run]*claim
	free    int
	search  int
}

// share deals members to jobs, which come in order of rank. It sets the claim of each member that it deals.
func share(jobs []*run, members []*member) {
	if len(members) == 0 {
		return
	}
	p := &pool{members: members, kinds: sortIntoKinds(members), claims: make(map[*run]*claim, len(jobs))}
	claims := p.open(jobs)
	p.gatherFree()
	for rest := claims; len(rest) > 0; {
		equals := slices.IndexFunc(rest, func(c *claim) bool { return c.job.spec.Priority != rest[0].job.spec.Priority })
		if equals < 0 {
			equals = len(rest)
		}
		p.divide(rest[:equals])
		rest = rest[equals:]
	}

	// That settled how many each job gets. Now choose which, so that the fewest move.
	for _, c := range claims {
		c.quota, c.count = c.count, 0
	}
	for _, w := range members {
		w.claim = nil
	}
	p.keep()
	p.gatherFree()
	for _, c := range claims {
		for c.count < c.quota && p.take(c) {
		}
	}
}

func (p *pool) open(jobs []*run) []*claim {
	claims := make([]*claim, len(jobs))
	for i, j := range jobs {
		claims[i] = &claim{job: j}
		p.claims[j] = claims[i]
	}
	for _, k := range p.kinds {
		for _, w := range k.members {
			if c := p.claims[w.wanted]; c != nil && !w.spare {
				c.held++
			} else {
				k.loose++
			}
		}
	}
	for _, c := range claims {
		able, loose := 0, 0
		for _, k := range p.kinds {
			if k.members[0].canRun(c.job) {
				c.kinds = append(c.kinds, k)
				able, loose = able+len(k.members), loose+k.loose
			}
		}
		c.limit = min(able, c.job.allowance(c.held, loose))
	}
	return claims
}

// gatherFree lists the members that have no claim. Idle ones go first, and absent ones last.
func (p *pool) gatherFree() {
	p.free, p.search = 0, p.search+1
	for _, k := range p.kinds {
		var byCost [3][]*member
		for _, w := range slices.Backward(k.members) {
			switch {
			case w.claim != nil:
			case w.absent:
				byCost[0] = append(byCost[0], w)
			case w.job != nil && w.job.active():
				byCost[1] = append(byCost[1], w)
			default:
				byCost[2] = append(byCost[2], w)
			}
		}
		k.free = slices.Concat(byCost[:]...)
		p.free += len(k.free)
	}
}

// divide serves claims of one priority: each its minimum or nothing, oldest first, and then the rest evenly.
func (p *pool) divide(claims []*claim) {
	var growing []*claim
	for _, c := range claims {
		least := c.job.spec.Workers.Min
		for least <= min(c.limit, c.count+p.free) && c.count < least && p.take(c) {
		}
		if c.count == least {
			growing = append(growing, c)
		} else if c.count > 0 {
			p.release(c)
		}
	}
	// What does not divide evenly stays where it is.
	slices.SortStableFunc(growing, func(a, b *claim) int { return cmp.Compare(b.held, a.held) })
	for level := 1; len(growing) > 0 && p.free > 0; level++ {
		growing = slices.DeleteFunc(growing, func(c *claim) bool {
			return c.count == c.limit || c.count < level && !p.take(c)
		})
	}
}

// take gives a claim one more member, if need be another claim's for which there is a stand-in.
func (p *pool) take(c *claim) bool {
	if p.free == 0 {
		return false
	}
	for _, k := range c.kinds {
		if last := len(k.free) - 1; last >= 0 {
			k.free[last].claim, k.free = c, k.free[:last]
			c.count, p.free, p.search = c.count+1, p.free-1, p.search+1
			return true
		}
	}
	for _, k := range c.kinds {
		if k.tried == p.search {
			continue
		}
		k.tried = p.search
		for _, w := range k.members {
			if other := w.claim; other != c && p.take(other) {
				other.count--
				w.claim, c.count = c, c.count+1
				return true
			}
		}
	}
	return false
}

func (p *pool) release(c *claim) {
	for _, k := range c.kinds {
		for _, w := range k.members {
			if w.claim == c {
				w.claim, k.free = nil, append(k.free, w)
			}
		}
	}
	c.count, p.free, p.search = 0, p.free+c.count, p.search+1
}

// keep leaves members with their jobs as far as the quotas allow, first those whose move would cost most.
func (p *pool) keep() {
	stay := func(w *member, j *run, applies bool) {
		if !applies || w.claim != nil {
			return
		}
		if c := p.claims[j]; c != nil && c.count < c.quota && w.canRun(j) {
			w.claim = c
			c.count++
		}
	}
	for _, pass := range []func(*member){
		func(w *member) { stay(w, w.job, w.seatedIn != nil && w.wanted == w.job) },
		func(w *member) { stay(w, w.job, w.seatedIn != nil) },
		func(w *member) { stay(w, w.job, w.wanted == w.job && !w.spare) },
		func(w *member) { stay(w, w.job, true) },
		func(w *member) { stay(w, w.wanted, true) },
	} {
		for _, w := range p.members {
			pass(w)
		}
	}
}
