package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"
)

// maxSpares is how many workers prepare a job beyond those that it can seat, to stand in for a lost one at once.
const maxSpares = 2

// noteAbility sums up what canRun depends on.
func (w *member) noteAbility() {
	w.ability = unique.Make(fmt.Sprintf("%q%q%q", w.Optimizers, w.Models, slices.Sorted(maps.Keys(w.unfit))))
}

func (w *member) hasOptimizer(j *run) bool {
	return j.optimizer == "" || slices.Contains(w.Optimizers, j.optimizer)
}

func (w *member) canRun(j *run) bool {
	_, unfit := w.unfit[j.Ticket]
	return !unfit && w.hasOptimizer(j) && slices.Contains(w.Models, j.model)
}

// lacks says why a member cannot run a job.
func (w *member) lacks(j *run) string {
	switch {
	case !w.hasOptimizer(j):
		return fmt.Sprintf("it lacks the optimizer %q", j.optimizer)
	case slices.Contains(w.Models, j.model):
		return firstLine(w.unfit[j.Ticket])
	case j.model == "torch":
		return "it was started without --python, which a torch job needs"
	}
	return fmt.Sprintf("it lacks the model %q", j.model)
}

// firstLine leaves out a traceback, which only the job's failure repeats.
func firstLine(cause string) string {
	line, _, _ := strings.Cut(cause, "\n")
	return line
}

// lot is what the scheduler has for a job.
type lot struct {
	// dealt counts the members that are its share, and spares those that nobody else has a use for.
	dealt, spares int
	// outranked says that it has none, and that a job of a higher priority has some.
	outranked bool
	// able counts the members that can run it, up to its minimum; unable counts the others, if that is not reached.
	able, unable int
}

// schedule decides which job each member should have. docs/sharing.md has the rules.
func (m *Machine) schedule() {
	m.ranked = m.ranked[:0]
	for _, j := range m.jobs {
		if j.active() {
			m.ranked = append(m.ranked, j)
		}
	}
	slices.SortStableFunc(m.ranked, func(a, b *run) int { return cmp.Compare(b.spec.Priority, a.spec.Priority) })

	staying := make([]*member, 0, len(m.sorted))
	for _, w := range m.sorted {
		if w.claim = nil; w.available() {
			staying = append(staying, w)
		}
	}
	m.kinds = sortIntoKinds(staying)
	var benched []*member
	share(m.ranked, slices.DeleteFunc(staying, func(w *member) bool {
		if !m.benched(w) {
			return false
		}
		benched = append(benched, w)
		return true
	}))
	if len(benched) > 0 { // they are better than none
		served := map[*run]bool{}
		for _, w := range m.sorted {
			if w.claim != nil {
				served[w.claim.job] = true
			}
		}
		share(slices.DeleteFunc(slices.Clone(m.ranked), func(j *run) bool { return served[j] }), benched)
	}
	m.allot()
}

// allot acts on the members' claims, and finds a use for those that have none.
func (m *Machine) allot() {
	before := make([]lot, len(m.ranked))
	for i, j := range m.ranked {
		before[i], j.lot = j.lot, lot{}
	}
	for _, w := range m.sorted {
		switch {
		case w.claim != nil:
			m.want(w, w.claim.job, false)
		case w.available() && w.job != nil && w.job.active() && w.canRun(w.job):
			m.want(w, w.job, true)
		default:
			m.want(w, nil, true)
		}
	}
	for _, k := range m.kinds {
		m.findSpares(k)
	}
	m.moving = m.moving[:0]
	for _, w := range m.sorted {
		if w.mustMove() {
			m.moving = append(m.moving, w)
		}
	}

	var highest *run // of those that have members
	for i, j := range m.ranked {
		if highest == nil && j.lot.dealt > 0 {
			highest = j
		}
		j.lot.outranked = j.lot.dealt == 0 && highest.outranks(j)
		j.lot.able, j.lot.unable = m.countAble(j)
		if j.lot != before[i] {
			m.touch(j)
		}
		if before[i].dealt == 0 && j.lot.dealt > 0 && j.stage == waiting && m.config.LocalWorkers == 0 {
			j.stage, j.gatherUntil = gathering, m.now+m.gatherTime()
		}
	}
}

func (m *Machine) want(w *member, j *run, spare bool) {
	if j != w.wanted {
		m.touch(w.job)
		m.touch(j)
	}
	w.wanted, w.spare = j, spare
	switch {
	case j == nil:
	case spare:
		j.lot.spares++
	default:
		j.lot.dealt++
	}
}

// findSpares has idle members prepare the jobs that may soon need them.
func (m *Machine) findSpares(k *kind) {
	jobs := m.ranked
	for _, w := range k.members {
		if w.wanted != nil || w.absent {
			continue
		}
		next := slices.IndexFunc(jobs, func(j *run) bool { return m.hasRoomForSpare(j) && w.canRun(j) })
		if next < 0 {
			return
		}
		jobs = jobs[next:]
		m.want(w, jobs[0], true)
	}
}

func (m *Machine) hasRoomForSpare(j *run) bool {
	room := j.capacity() + maxSpares
	if j.resting() {
		room = 0
	} else if len(j.crashes) > 0 {
		room = j.spec.Workers.Min
	}
	return j.lot.dealt+j.lot.spares < max(room, m.config.LocalWorkers)
}

func (m *Machine) countAble(j *run) (able, unable int) {
	for _, k := range m.kinds {
		if !k.members[0].canRun(j) {
			unable += len(k.members)
		} else if able += len(k.members); able >= j.spec.Workers.Min {
			return j.spec.Workers.Min, 0
		}
	}
	return able, unable
}

// lacking says which workers cannot be given the job, one line for each cause.
func (m *Machine) lacking(j *run) (lines []string) {
	first, count := map[string]*member{}, map[string]int{}
	for _, k := range m.kinds {
		if w := k.members[0]; !w.canRun(j) {
			cause := w.lacks(j)
			first[cause], count[cause] = cmp.Or(first[cause], w), count[cause]+len(k.members)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(first)) {
		who := first[cause].Id
		if count[cause] > 1 {
			who += fmt.Sprintf(" (like %d more)", count[cause]-1)
		}
		lines = append(lines, fmt.Sprintf("worker %s cannot take the job: %s", who, cause))
	}
	return lines
}

// whyWaiting explains why a job that has so many workers ready has no ring.
func (m *Machine) whyWaiting(j *run, usable []*member) string {
	least, benched := j.spec.Workers.Min, 0
	for _, w := range j.members {
		if m.benched(w) && !slices.Contains(usable, w) {
			benched++
		}
	}
	if j.lot.dealt == 0 && j.lot.able == least && j.lot.spares < least {
		switch {
		case j.resting():
			return fmt.Sprintf("%s, so it rests before it tries again: `coord resume %s` if the job is not to blame", j.losses(), j.Name)
		case j.isolated():
			return fmt.Sprintf("%s, so it takes none from other jobs: add workers, or `coord resume %s` if the job is not to blame", j.losses(), j.Name)
		case j.lot.outranked:
			return fmt.Sprintf("queued for %d workers (workers.min), behind jobs of a higher priority", least)
		}
		return fmt.Sprintf("queued for %d workers (workers.min), behind jobs that were submitted earlier", least)
	}
	causes := []string{fmt.Sprintf("%d workers are ready, and the job needs %d (workers.min)", len(usable), least)}
	if len(usable) < j.lot.able && j.lot.able < least {
		causes = append(causes, fmt.Sprintf("the cluster has only %d that can run it", j.lot.able))
	}
	if benched > 0 {
		causes = append(causes, fmt.Sprintf("%d more will come off the bench, where repeated faults put them", benched))
	}
	return strings.Join(append(causes, m.lacking(j)...), "; ")
}
