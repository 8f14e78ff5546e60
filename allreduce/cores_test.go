package allreduce

import (
	"math"
	"runtime"
	"testing"
	"testing/fstest"
)

func TestAContainersQuotaIsReadInWholeCores(t *testing.T) {
	for _, c := range []struct {
		max, quota string
		want       int
	}{
		{want: math.MaxInt}, {max: "max 100000\n", want: math.MaxInt}, {quota: "-1\n", want: math.MaxInt},
		{max: "150000 100000\n", want: 1}, {max: "50000 100000\n", want: 1}, {quota: "400000\n", want: 4},
	} {
		cgroup := fstest.MapFS{"cpu.max": {Data: []byte(c.max)}}
		if c.quota != "" {
			cgroup = fstest.MapFS{"cpu/cpu.cfs_quota_us": {Data: []byte(c.quota)}, "cpu/cpu.cfs_period_us": {Data: []byte("100000\n")}}
		}
		if got := wholeCores(cgroup); got != c.want {
			t.Errorf("%+v gives %d cores", c, got)
		}
	}
}

func TestMembersThatOutnumberTheCoresDoNotSpin(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	apart := Plan{Members: []Member{{"a:1", 1}, {"b:1", 1}}}
	if ring := joinAll(t, "ring", sharingEndpoints(t, 2), 1, 1)[0]; ring.in.spinner.on || !apart.hasCoreEach() {
		t.Errorf("on one core, two members spin: %v; one does: %v", ring.in.spinner.on, apart.hasCoreEach())
	}
}
