package torch

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// These tests need no Python: the test binary plays the child. e2e/torch_test.go has those with PyTorch.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-u" {
		playChild(os.Args[len(os.Args)-1])
		return
	}
	Allow(Python{Path: os.Args[0], Timeout: 3 * time.Second})
	m.Run()
}

var played = description{
	Parameters: []tensor.Info{{Name: "weight", Type: tensor.Float32, Shape: []int{2}}},
	Buffers: []buffer{
		{Name: "running_mean", Type: tensor.Float32, Shape: []int{1}, Merge: mean},
		{Name: "count", Type: tensor.Int64, Offset: 8, Merge: last},
	},
	Outputs: 2,
	Layout: layout{
		Size: 1 << 16, OtherWeights: 64, InitialWeights: 128, Buffers: 192, InitialBuffers: 256, Slots: 1 << 13, Slot: 1 << 13,
		Results: 0, Used: 64, Gradient: 128, After: 192, Inputs: 256, Labels: 2048, Outputs: 4096,
	},
}

// playChild answers the load, and then does to each request what the job's file is named for.
func playChild(file string) {
	requests, replies := bufio.NewReader(os.NewFile(3, "")), os.NewFile(4, "")
	_, _ = requests.ReadBytes('\n')
	_ = syscall.Ftruncate(6, int64(played.Layout.Size))
	_ = json.NewEncoder(replies).Encode(played)
	for {
		if _, err := requests.ReadBytes('\n'); err != nil {
			return
		}
		switch file {
		case "raises":
			_, _ = replies.WriteString(`{"error": "ValueError: no\nTraceback"}`)
		case "crashes":
			_, _ = replies.WriteString("Fatal Python error: Aborted\n")
			os.Exit(3)
		case "freezes":
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			time.Sleep(time.Hour)
		case "hangs":
			time.Sleep(time.Hour)
		case "dawdles":
			time.Sleep(stoppedLimit + watchTick)
		}
		_, _ = replies.WriteString("\n")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start returns a module of 3 shards on 4 rows, and a batch of them all.
func start(t *testing.T, file string) (*module, model.Batch) {
	schema := &data.Schema{Shape: []int{1}, Task: data.Classification, Classes: []string{"a", "b"}, Targets: 1}
	set := must(data.NewSet(schema, tensor.Of("", make([]float32, 4), 4, 1), tensor.Of("", make([]int32, 4), 4, 1)))
	m := must(newModule(Options{File: file, Threads: 1}, model.Env{Schema: schema, Shards: 3, Batch: 4, Data: &data.Dataset{Train: set}}))
	t.Cleanup(func() { _ = m.Close() })
	if err := m.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	_ = m.UseBuffers([]tensor.Tensor{tensor.Of("", []float32{10}), tensor.Of("", []int64{0})})
	return m, model.Batch{Set: set, Shards: [][]int{{0}, {}, {1, 2, 3}}, Plan: m.plan()}
}

func TestAChildThatFailsIsLostAndOneThatRaisesOrDawdlesIsNot(t *testing.T) {
	for file, want := range map[string]struct {
		lost   bool
		phrase string
	}{
		"raises":  {false, "raises: ValueError: no\nTraceback"},
		"dawdles": {false, ""},
		"crashes": {true, "exited with status 3\nFatal Python error: Aborted"},
		"freezes": {true, "was frozen"},
		"hangs":   {true, "--python-timeout"},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			m, batch := start(t, file)
			_, err := m.Gradient(m.Weights(), batch, make([]model.Loss, 3))
			if (err == nil) != (want.phrase == "") || errors.Is(err, model.ErrLost) != want.lost || err != nil && !strings.Contains(err.Error(), want.phrase) {
				t.Fatalf("got %v, want %+v", err, want)
			}
			if gone := syscall.Kill(m.child.pid, 0) != nil; gone != want.lost {
				t.Errorf("the child is gone: %v", gone)
			}
		})
	}
}

func TestTheEndOfItsContextEndsAProbe(t *testing.T) {
	m, _ := start(t, "hangs")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := m.Probe(ctx); !errors.Is(err, context.DeadlineExceeded) || m.child.fate != "was stopped" {
		t.Fatalf("got %v, and the child %s", err, m.child.fate)
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	m, batch := start(t, "answers")
	losses := make([]model.Loss, 3)
	if n := testing.AllocsPerRun(50, func() { must(m.Gradient(m.Weights(), batch, losses)) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMeansAreWeightedByRowsAndOtherBuffersAreExact(t *testing.T) {
	const count = -(1<<62 + 12345)
	m, batch := start(t, "answers")
	for shard, after := range []float32{14, 999, 18} { // the second is empty, so what its slot holds is stale
		m.floats(m.slot(shard)+m.Layout.After, 1)[0] = after
		raw.As[int64](m.memory[m.slot(shard)+m.Layout.After+8:][:8])[0] = count + 2 - int64(shard)
	}
	m.floats(m.slot(1)+m.Layout.Used, 1)[0] = 1
	must(m.Gradient(m.Weights(), batch, make([]model.Loss, 3)))
	sum := make([]float32, m.StatisticsLen())
	m.Statistics().Fold(sum, 0, tensor.Run{To: 3}, true)
	next := []tensor.Tensor{m.buffers[0].Clone(), m.buffers[1].Clone()}
	m.Track(next, sum)
	if mean, got := tensor.Values[float32](next[0])[0], tensor.Values[int64](next[1])[0]; mean != 17 || got != count || !m.Unused(0) {
		t.Errorf("mean %v, count %v, unused %v", mean, got, m.Unused(0))
	}
}

func TestSealReadsAFileAsEditorsSaveIt(t *testing.T) {
	dir := t.TempDir()
	for content, want := range map[string]string{
		"a = 1\nb = 2\n":                 "",
		"\ufeffa = 1\r\nb = 2\r\n":       "",
		"a = '\xe9'":                     "UTF-8",
		"a\x00 \x00":                     "UTF-8",
		strings.Repeat("#", maxSource+1): "limit",
	} {
		if err := os.WriteFile(filepath.Join(dir, "m.py"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		o, err := Options{File: "./m.py"}.Seal(dir, nil)
		if want == "" && (err != nil || o.Source != "a = 1\nb = 2\n" || o.File != "m.py") || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.20q gave %+v and %v", content, o, err)
		}
	}
}
