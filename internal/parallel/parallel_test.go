package parallel

import (
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachIndexRunsOnceOnAThreadOfItsOwn(t *testing.T) {
	var callers sync.WaitGroup
	for threads := range 5 {
		callers.Go(func() {
			for n := range 200 {
				calls := make([]int, n)
				inUse := make([]atomic.Bool, max(threads, 1))
				For(threads, n, func(i, thread int) {
					if inUse[thread].Swap(true) {
						t.Errorf("thread %d runs two calls at once", thread)
					}
					For(2, 2, func(j, _ int) {
						if j == 1 {
							calls[i]++
						}
					})
					inUse[thread].Store(false)
				})
				for i, count := range calls {
					if count != 1 {
						t.Errorf("%d threads: index %d of %d ran %d times", threads, i, n, count)
					}
				}
			}
		})
	}
	callers.Wait()
}

func TestAHelpersPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if r := recover(); r != "boom" {
			t.Errorf("recovered %v", r)
		}
	}()
	var both sync.WaitGroup
	both.Add(2)
	For(2, 2, func(_, thread int) {
		both.Done()
		both.Wait()
		if thread == 1 {
			panic("boom")
		}
	})
}

func TestNoAllocation(t *testing.T) {
	fn := func(_, _ int) {}
	if n := testing.AllocsPerRun(100, func() { For(3, 8, fn) }); n != 0 {
		t.Errorf("%v allocations in a loop", n)
	}
}
