package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/kernel"
)

func TestQuickstartLearnsAndSpeaksPlainlyInAPipe(t *testing.T) {
	sh := newShell(t)
	run := sh.coord("run", digits, "--workers", 4)
	done := sh.train(digits, "--workers", 1)
	if done.Eval["accuracy"] < 0.95 {
		t.Errorf("accuracy is %v", done.Eval["accuracy"])
	}
	model := filepath.Join("runs", "digits", "model.safetensors")
	harness.WantPhrases(t, run.Stdout(), "digest  "+done.Digest, "accuracy", model)
	harness.WantPhrases(t, run.Stderr(), "4 workers")
	if text := run.Stdout() + run.Stderr(); strings.ContainsAny(text, "\r\x1b{") {
		t.Errorf("a pipe got terminal codes or log lines: %q", text)
	}
	_, err := os.Stat(sh.path(model))
	harness.Check(t, err)
}

func TestOneDigestOnAnyWorkersThreadsAndKernels(t *testing.T) {
	for name, settings := range map[string][]string{
		"usual":              sets("epochs=2"),
		"prime widths":       sets("model.layers=[{dense: 67}, tanh, {dense: 331}, relu, {dense: 10}]", "batch=61", "epochs=1"),
		"batch under shards": sets("batch=5", "steps=60"),
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			want := sh.train(digits, settings, "--workers", 1, "--threads", 1).Digest
			for i, workers := range []int{2, 3, 5, 8} {
				sh.train(digits, settings, "--workers", workers, "--threads", 1+i%2, "--expect-digest", want)
			}
			for _, level := range kernel.Available() {
				sh.with(fmt.Sprint("LOCKSTEP_SIMD=", level)).train(digits, settings, "--threads", 2, "--expect-digest", want)
			}
		})
	}
}

func TestEventsHaveTheirDocumentedFields(t *testing.T) {
	sh := newShell(t)
	run := sh.coord("run", digits, "--json", "--workers", 3, sets("epochs=3", "checkpoint.every=30"), "--fault", "kill:worker=1,step=10")
	fields := map[string]string{
		"ring": "generation step reason workers", "fault": "kind worker step", "progress": "generation step loss",
		"eval": "step epoch eval", "checkpoint": "step digest", "chaos": "faults seconds_lost",
		"done": "step digest loss samples_per_s eval steps_run steps_redone",
	}
	unseen := maps.Clone(fields)
	for line := range strings.Lines(run.Stdout()) {
		var event map[string]any
		harness.Check(t, json.Unmarshal([]byte(line), &event))
		_, err := time.Parse(time.RFC3339Nano, event["time"].(string))
		harness.Check(t, err)
		kind := event["event"].(string)
		delete(unseen, kind)
		for field := range strings.FieldsSeq(fields[kind]) {
			if _, ok := event[field]; !ok {
				t.Errorf("no %s in %s", field, line)
			}
		}
	}
	if len(unseen) > 0 {
		t.Errorf("events never seen: %v", unseen)
	}
	for i, eval := range run.Events("eval") {
		if eval.Epoch != int64(i+1) {
			t.Errorf("evaluation %d is of epoch %d", i+1, eval.Epoch)
		}
	}
	var shards []int
	for _, seat := range run.Events("ring")[0].Workers {
		shards = append(shards, seat.Shards...)
	}
	if all := run.Events(""); fmt.Sprint(shards) != "[0 1 2 3 4 5 6 7]" || all[len(all)-1].Event != "done" || run.Stderr() != "" {
		t.Errorf("shards %v, last event %q, stderr %q", shards, all[len(all)-1].Event, run.Stderr())
	}
}

func TestCtrlCCheckpointsAndAnotherWorkerCountResumes(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, "--json", "--workers", 2)
	run.Trains(2)
	saved := sh.interrupt(run)
	wantGone(t, run)

	done := sh.coord("run", digits, endless, sets(fmt.Sprint("steps=", saved.Step+30)), "--json", "--workers", 3).Await("done")
	if saved.Step == 0 || done.StepsRun != 30 {
		t.Errorf("saved step %d, and then ran %d steps", saved.Step, done.StepsRun)
	}
	sh.wantUndisturbed(done, digits, endless)
}

// contents returns every file under dir.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	harness.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func (s shell) checkpoints(dir string) []string {
	files, err := filepath.Glob(s.path(dir, "checkpoints", "step-*"))
	harness.Check(s.T, err)
	return files
}

func TestRulesForRunningAgain(t *testing.T) {
	sh := newShell(t)
	table := "x,y,label\n"
	for i := range 40 {
		table += fmt.Sprintf("%d,%d,%c\n", i%7, i%5, 'a'+i%2)
	}
	sh.write("rows.csv", table)
	sh.write("job.yaml", "data: {train: {table: rows.csv, label: label}}\nmodel: {layers: [{dense: 2}]}\nsteps: 20\n")
	run := func(args ...any) *process {
		return sh.start("coord", append([]any{"run", "job.yaml", "--dir", "d", "--json"}, args...)...)
	}
	first := run().Exits(0).Await("done")

	harness.Check(t, os.Remove(sh.path("d", "model.safetensors")))
	again := run().Exits(0)
	if done := again.Await("done"); done.Digest != first.Digest || done.StepsRun != 0 || len(again.Events("ring")) > 0 {
		t.Errorf("a finished job gave %+v, after %+v", done, first)
	}

	before := contents(t, sh.path("d"))
	if before[sh.path("d", "model.safetensors")] == "" {
		t.Error("the model was not written again")
	}
	run(sets("optimizer.lr=0.5")).Exits(2, "optimizer.lr", "--fresh")
	run(sets("steps=10")).Exits(2, "20")
	sh.write("rows.csv", strings.Replace(table, "6,", "5,", 1))
	run().Exits(2, "data")
	sh.write("rows.csv", table)
	if !maps.Equal(before, contents(t, sh.path("d"))) {
		t.Error("a refusal changed the folder")
	}

	longer := run(sets("steps=50", "name=renamed")).Exits(0).Await("done")
	if longer.StepsRun != 30 {
		t.Errorf("going from 20 steps to 50 ran %d", longer.StepsRun)
	}
	sh.wantUndisturbed(longer, "job.yaml", nil)

	kept := sh.checkpoints("d")
	tuned := run(sets("optimizer.lr=0.01"), "--from", kept[len(kept)-1]).Exits(0).Await("done")
	fresh := run(sets("optimizer.lr=0.01"), "--fresh").Exits(0).Await("done")
	aside, _ := filepath.Glob(sh.path("d", "previous", "*", "model.safetensors"))
	if tuned.StepsRun != 20 || fresh.StepsRun != 20 || tuned.Digest == fresh.Digest || len(aside) != 2 {
		t.Errorf("--from gave %+v, --fresh gave %+v, and the runs set aside are %v", tuned, fresh, aside)
	}
	sh.wantUndisturbed(fresh, "job.yaml", sets("optimizer.lr=0.01"))
}

func TestCheckpointsAloneAreEnoughToResume(t *testing.T) {
	sh := newShell(t)
	sh.coord("run", digits, sets("steps=20"), "--dir", "d")
	harness.Check(t, os.RemoveAll(sh.path("d", "etcd")))
	done := sh.coord("run", digits, sets("steps=30"), "--dir", "d", "--json").Await("done")
	if done.StepsRun != 10 {
		t.Errorf("ran %d steps", done.StepsRun)
	}
}

func TestDamagedCheckpointsFallBackButNeverToTheStart(t *testing.T) {
	sh := newShell(t)
	run := func(steps int) *process {
		return sh.start("coord", "run", digits, "--dir", "d", "--json", sets(fmt.Sprint("steps=", steps), "checkpoint={every: 10, keep: 3}"))
	}
	first := run(50).Exits(0).Await("done")
	kept := sh.checkpoints("d")
	if len(kept) != 3 {
		t.Fatalf("keep: 3 left %v", kept)
	}

	harness.Check(t, os.Truncate(kept[2], 1000))
	content, err := os.ReadFile(kept[1])
	harness.Check(t, err)
	content[len(content)-9] ^= 1
	harness.Check(t, os.WriteFile(kept[1], content, 0o644))
	sh.start("coord", "verify", "d").Exits(1, "damaged")
	again := run(50).Exits(0)
	if done := again.Await("done"); done.Digest != first.Digest || done.StepsRun != 20 || len(again.Events("warning")) != 2 {
		t.Errorf("got %+v with warnings %v", done, again.Events("warning"))
	}

	kept = sh.checkpoints("d")
	harness.Check(t, os.Remove(kept[2]))
	for _, file := range kept[:2] {
		harness.Check(t, os.WriteFile(file, bytes.Repeat([]byte{7}, 100), 0o644))
	}
	for range 2 {
		run(60).Exits(1, "every checkpoint", "--fresh")
	}
}

func TestAFailingStoreStopsNothingAndAModelThatCannotBeSavedFails(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, sets("checkpoint.every=1s"), "--dir", "d", "--json")
	run.Await("checkpoint")
	store := sh.path("d", "checkpoints")
	harness.Eventually(t, "a file in the store's place", func() bool {
		_ = os.Rename(store, sh.path(fmt.Sprint("away", time.Now().UnixNano())))
		return os.WriteFile(store, nil, 0o644) == nil
	})
	harness.WantPhrases(t, run.Await("warning").Message, "cannot store")
	run.Await("progress")
	harness.Check(t, os.Remove(store))
	run.Await("checkpoint")
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)

	harness.Check(t, os.MkdirAll(sh.path("e", "model.safetensors", "obstacle"), 0o755))
	blocked := sh.start("coord", "run", digits, sets("steps=5"), "--dir", "e", "--json").Exits(1, "cannot save the model")
	if len(blocked.Events("done")) > 0 || len(blocked.Events("failed")) != 1 {
		t.Error("a run with no model must end with failed alone")
	}
}

func TestBadInputIsRefusedBeforeAnythingStarts(t *testing.T) {
	sh := newShell(t)
	sh.write("typo.yaml", "data: {train: {table: x.csv, label: y}}\nepochz: 3\n")
	for _, c := range []struct {
		args    []string
		phrases []string
	}{
		{[]string{"typo.yaml"}, []string{"typo.yaml:2", "epochs"}},
		{[]string{"absent.yaml"}, []string{"absent.yaml"}},
		{append(sets("batch=many"), digits), []string{"batch", "full"}},
		{append(sets("data.train.table=absent.csv"), digits), []string{"absent.csv"}},
		{append(sets("model.layers=[{dense: 7}]"), digits), []string{"layers", "7", "10"}},
		{append(sets("model.layers=[{dense: 1000000}, {dense: 1000000}, {dense: 10}]"), digits), []string{"layer"}},
		{append(sets("optimizer.name=adamm"), digits), []string{`"adam"`}},
		{append(sets("workers.min=3"), digits, "--workers", "2"), []string{"workers.min"}},
		{[]string{digits, "--workers", "0"}, []string{"--workers", "from 1"}},
		{[]string{digits, "--chaos", "2"}, []string{"--chaos", "2s"}},
		{[]string{digits, "--fault", "kil:worker=1"}, []string{`"kill"`}},
		{[]string{digits, "--fault", "kill:worker=2"}, []string{"from 0 to 1"}},
		{nil, []string{"JOB.yaml"}},
	} {
		sh.start("coord", "run", c.args).Exits(2, c.phrases...)
	}
	sh.with("LOCKSTEP_SIMD=mmx").start("coord", "run", digits).Exits(2, "LOCKSTEP_SIMD", "portable")
	sh.with("LOCKSTEP_WORKERS=some").start("coord", "run", digits).Exits(2, "LOCKSTEP_WORKERS")
	if _, err := os.Stat(sh.path("runs")); err == nil {
		t.Error("a refused job made its folder")
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	sh := newShell(t).with("LOCKSTEP_WORKERS=3", "LOCKSTEP_JSON=true", "LOCKSTEP_SET=steps=7\nbatch=16")
	run := sh.coord("run", digits)
	if ring, done := run.Await("ring"), run.Await("done"); len(ring.Workers) != 3 || done.Step != 7 {
		t.Errorf("got %+v and %+v", ring, done)
	}
	if ring := sh.coord("run", digits, "--workers", 1, "--fresh").Await("ring"); len(ring.Workers) != 1 {
		t.Error("a variable won over its flag")
	}
}

func TestCheckDescribesAJob(t *testing.T) {
	sh := newShell(t)
	var report struct {
		TrainRows  int `json:"train_rows"`
		EvalRows   int `json:"eval_rows"`
		Parameters int `json:"parameters"`
	}
	sh.coord("check", digits, "--json").Decode(&report)
	if report.TrainRows+report.EvalRows != 1797 || report.Parameters != 65*64+65*10 {
		t.Errorf("got %+v", report)
	}
	harness.WantPhrases(t, sh.coord("check", digits).Stdout(), "adam", "memory")
}

func TestTimeoutAndExpectedDigestFailARun(t *testing.T) {
	sh := newShell(t)
	sh.start("coord", "run", digits, sets("steps=3"), "--expect-digest", "abc").Exits(1, "abc")
	run := sh.start("coord", "run", digits, endless, "--fresh", "--json", "--timeout", "500ms").Exits(1, "--timeout")
	harness.WantPhrases(t, run.Await("failed").Error, "500ms")
	wantGone(t, run)
}

func TestOneFolderHoldsOneRunAndFoldersNeverClash(t *testing.T) {
	sh := newShell(t)
	first := sh.start("coord", "run", digits, endless, "--json", "--dir", "busy")
	first.Trains(2)
	sh.start("coord", "run", digits, endless, "--dir", "busy", "--fresh").Exits(2, "busy", "in use")
	sh.coord("run", digits, sets("steps=5"), "--dir", "other")
	harness.WantPhrases(t, sh.coord("status", "--dir", "busy").Stdout(), "running")
	sh.wantUndisturbed(sh.interrupt(first), digits, endless)
}
