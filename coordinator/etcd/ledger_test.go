package etcd

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	"go.uber.org/zap"
)

func TestACommitMayPassEtcdsLimitsOnOneTransaction(t *testing.T) {
	ledger, err := Embed(t.TempDir(), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	leadership, err := ledger.Campaign(t.Context(), "here")
	if err != nil {
		t.Fatal(err)
	}
	defer leadership.Resign()

	want := map[string][]byte{}
	for i := range 300 {
		want[fmt.Sprint("members/", i)] = []byte{byte(i)}
	}
	for i, size := range []int{600 << 10, 1200 << 10, 600 << 10, 600 << 10, 600 << 10} {
		want[fmt.Sprint("jobs/", i)] = bytes.Repeat([]byte{byte(i)}, size)
	}
	for _, records := range []map[string][]byte{want, {"jobs/0": nil}} {
		if err := leadership.Commit(t.Context(), records); err != nil {
			t.Fatal(err)
		}
	}
	delete(want, "jobs/0")
	got, err := leadership.Load(t.Context())
	maps.DeleteFunc(got, func(_ string, value []byte) bool { return string(value) == "here" })
	if err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("loaded %d records of %d, with error %v", len(got), len(want), err)
	}
}
