package e2e

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/coordinator/etcd"
	"github.com/lockstep/lockstep/e2e/internal/harness"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Each folder testdata/stored/v* is what a cluster of some release left behind, and is never edited:
//
//	etcd/      its records, a file for each key
//	store/     its checkpoints, histories and prepared data
//	exported/  the models, and what the release printed of them and of the jobs
var writeFixtures = flag.String("write-fixtures", "", "keep what this release stores as testdata/stored/`NAME`, such as v2")

// storedJobs are in testdata/stored/inputs, each with what it predicts for. They are stored half done.
var storedJobs = map[string]string{"network": "rows.csv", "boost": "rows.csv", "rbm": "pixels.csv", "gpt": "text.txt"}

const storedStep = 3

func stored(names ...string) string {
	path, _ := filepath.Abs(filepath.Join(append([]string{"testdata", "stored"}, names...)...))
	return path
}

func fixtures(t *testing.T) []string {
	dirs, _ := filepath.Glob(stored("v*"))
	if len(dirs) == 0 {
		t.Fatal("there are no fixtures")
	}
	return dirs
}

// filesUnder is contents, by relative path.
func filesUnder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	for path, content := range contents(t, dir) {
		files[strings.TrimPrefix(path, dir+"/")] = content
	}
	return files
}

// inLedger opens the embedded etcd of a coordinator that is not running.
func (c cluster) inLedger(use func(coordinator.Leadership)) {
	ledger, err := etcd.Embed(c.path("coord0", "etcd"), zap.NewNop())
	harness.Check(c.T, err)
	defer ledger.Close()
	leadership, err := ledger.Campaign(c.T.Context(), "test")
	harness.Check(c.T, err)
	defer leadership.Resign()
	use(leadership)
}

// standing is the part of a job's status that outlasts a coordinator.
func (c cluster) standing(name string) string {
	var status map[string]any
	c.coord("status", name, "--json").Decode(&status)
	var text string
	for field := range strings.FieldsSeq("state step steps loss run_id optimizer priority checkpoint") {
		text += fmt.Sprintln(field, status[field])
	}
	return text
}

// leaveFixture runs jobs of every family, and stops the coordinator with some paused, one done and one running.
func (c cluster) leaveFixture() (dir string) {
	keep := func(name, content string) {
		harness.Check(c.T, os.MkdirAll(filepath.Dir(c.path("fixture", name)), 0o755))
		c.write(filepath.Join("fixture", name), content)
	}
	serve, worker := c.serve(0, "--store", "fixture/store"), c.worker()
	for name, input := range storedJobs {
		job, out := stored("inputs", name+".yaml"), "exported/"+name
		keep(out+".digest", c.train(job, "--workers", 1).Digest)
		watch := c.start("coord", "submit", job, "--pause-at", storedStep, "--wait", "--json")
		watch.Await("waiting", because("paused"))
		keep(out+".status", c.standing(name))
		c.coord("export", name, "fixture/"+out+".safetensors")
		c.coord("export", name, "fixture/"+out+".metrics.csv")
		keep(out+".predictions.csv", c.coord("predict", "fixture/"+out+".safetensors", stored("inputs", input)).Stdout())
	}
	network := stored("inputs", "network.yaml")
	done := c.coord("submit", network, sets("name=done"), "--from", "fixture/exported/network.safetensors", "--wait", "--json").Await("done")
	keep("exported/done.digest", done.Digest)
	c.start("coord", "submit", network, sets("name=running", "early_stop=null", "data.holdout=0", "steps=1000000000"), "--wait", "--json").Trains(1)
	serve.Send(syscall.SIGTERM)
	serve.Exits(0)
	worker.End()

	c.inLedger(func(ledger coordinator.Leadership) {
		records, err := ledger.Load(c.T.Context())
		harness.Check(c.T, err)
		for key, value := range records {
			if !strings.HasPrefix(key, "leader/") {
				keep("etcd/"+key, string(value))
			}
		}
	})
	return c.path("fixture")
}

// formats lists each kind of file with the versions in it. Those of a spec, which is a string in its file, have a backslash.
func formats(t *testing.T, dir string) map[string]bool {
	found, version := map[string]bool{}, regexp.MustCompile(`"(lockstep\.\w*version|format\\?|numerics\\?)": ?"?(\d+)`)
	for path, content := range filesUnder(t, dir) {
		kind := strings.Split(path, "/")[0] + "/*" + filepath.Ext(path)
		if strings.HasPrefix(path, "etcd/") {
			kind = filepath.Dir(path)
		}
		versions := version.FindAllStringSubmatch(content, -1)
		if len(versions) == 0 && !strings.HasPrefix(path, "exported/") {
			found[kind+" with no version"] = true
		}
		for _, v := range versions {
			found[fmt.Sprintf("%s with %s %s", kind, v[1], v[2])] = true
		}
	}
	return found
}

func TestTodaysFormatsHaveFixtures(t *testing.T) {
	today := newCluster(t, 1).leaveFixture()
	if *writeFixtures != "" {
		harness.Check(t, os.CopyFS(stored(*writeFixtures), os.DirFS(today)))
	}
	kept := map[string]bool{}
	for _, dir := range fixtures(t) {
		maps.Copy(kept, formats(t, dir))
	}
	for format := range formats(t, today) {
		if !kept[format] {
			t.Errorf("no fixture has %s: run this test with -write-fixtures vN, and commit the new folder", format)
		}
	}
}

func TestWhatEachReleaseStoredStillOpens(t *testing.T) {
	for _, dir := range fixtures(t) {
		exported := filesUnder(t, filepath.Join(dir, "exported"))
		want := func(t *testing.T, name, got string) {
			t.Helper()
			if got != exported[name] || got == "" {
				t.Errorf("got\n%s\nbut %s is\n%s", got, name, exported[name])
			}
		}

		t.Run(filepath.Base(dir)+"/on one machine", func(t *testing.T) {
			sh := newShell(t)
			for name, input := range storedJobs {
				model := filepath.Join(dir, "exported", name+".safetensors")
				want(t, name+".predictions.csv", sh.coord("predict", model, stored("inputs", input)).Stdout())

				harness.Check(t, os.CopyFS(sh.path(name, "checkpoints"), os.DirFS(filepath.Join(dir, "store", name))))
				run := sh.coord("run", stored("inputs", name+".yaml"), "--dir", name, "--json")
				if ring := run.Await("ring"); ring.Step != storedStep {
					t.Errorf("%s went on from step %d", name, ring.Step)
				}
				want(t, name+".digest", run.Await("done").Digest)
			}
		})

		t.Run(filepath.Base(dir)+"/on a cluster", func(t *testing.T) {
			c := newCluster(t, 1)
			harness.Check(t, os.CopyFS(c.path("store"), os.DirFS(filepath.Join(dir, "store"))))
			c.inLedger(func(ledger coordinator.Leadership) {
				harness.Check(t, ledger.Commit(t.Context(), wholeRecords(t, filepath.Join(dir, "etcd"))))
			})
			// The recorded worker is not evicted, so its ring stands.
			serve := c.serve(0, "--store", "store", noTimeouts)
			var running harness.Status
			if c.coord("status", "running", "--json").Decode(&running); len(running.Workers) != 1 || c.members()[0].ID != running.Workers[0].ID {
				t.Errorf("the running job is %+v", running)
			}
			c.coord("cancel", "running")
			serve.End()

			c.serve(0, "--store", "store")
			c.coord("watch", "done", "--expect-digest", exported["done.digest"])
			c.worker()
			for name := range storedJobs {
				want(t, name+".status", c.standing(name))
				c.coord("export", name, "metrics.csv")
				metrics, err := os.ReadFile(c.path("metrics.csv"))
				harness.Check(t, err)
				want(t, name+".metrics.csv", string(metrics))
				c.coord("resume", name)
				c.coord("watch", name, "--expect-digest", exported[name+".digest"])
			}
		})
	}
}

// wholeRecords reads a fixture's records. A coordinator passes over a field that it does not know, so this is stricter.
func wholeRecords(t *testing.T, dir string) map[string][]byte {
	kinds := map[string]proto.Message{"members": new(pb.MemberRecord), "jobs": new(pb.JobRecord), "rings": new(pb.RingRecord)}
	records := map[string][]byte{}
	for key, value := range filesUnder(t, dir) {
		records[key] = []byte(value)
		if err := protojson.Unmarshal(records[key], kinds[filepath.Dir(key)]); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
	return records
}
