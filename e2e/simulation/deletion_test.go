package simulation

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/internal/rpc"
)

// wantFolders requires the store to have files in just these folders, with any ticket left out.
func (c *cluster) wantFolders(want ...string) {
	keys, err := c.store.List(c.ctx, "")
	c.must(err)
	folders := map[string]bool{}
	for _, key := range keys {
		name, _, aside := strings.Cut(path.Dir(key), "@")
		if aside {
			name += "@"
		}
		folders[name] = true
	}
	c.require(slices.Equal(slices.Sorted(maps.Keys(folders)), want), "want files in %v, but the store holds %v", want, keys)
}

func (c *cluster) wantRefusal(err error, phrase string) {
	c.require(err != nil && strings.Contains(err.Error(), phrase), "want a refusal with %q, got %v", phrase, err)
}

func TestDeletingAJobRemovesItsOwnFilesAndNoOthers(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		a := c.submit("name=a", "steps=4")
		c.wantRefusal(c.client.Delete(c.ctx, "a"), "`coord cancel a` first")
		a.finish()
		c.submitAs(client.Submission{Spec: c.seal("name=a", "steps=4", "seed=2"), Fresh: true}).finish()
		lookalike := "a." + c.judge.record("a").Ticket
		c.submit("name="+lookalike, "steps=4").finish()
		time.Sleep(3 * time.Second) // for the histories
		c.wantFolders("_data", "a", lookalike, "a@")

		c.must(c.client.Delete(c.ctx, "a"))
		c.wantFolders("_data", lookalike)
		c.wantRefusal(c.client.Delete(c.ctx, "a"), `unknown job "a"`)
		c.require(c.submit("name=a", "steps=4", "seed=3").finish().StepsRun == 4, "the name is not free")

		c.must(c.store.Put(c.ctx, "a/notes.txt", strings.NewReader("someone's own")))
		c.must(c.client.Delete(c.ctx, "a"))
		c.must(c.client.Delete(c.ctx, lookalike))
		time.Sleep(3 * time.Second)
		c.wantFolders("a")
		c.ledger.mu.Lock()
		defer c.ledger.mu.Unlock()
		c.require(len(c.ledger.records) == 1, "the ledger holds more than a member: %q", c.ledger.records)
	})
}

func TestNextLeaderFinishesADeletion(t *testing.T) {
	scenario(t, 2, 1, func(c *cluster) {
		j := c.submit("steps=4")
		j.finish()
		c.disk.down.begin()
		c.wantRefusal(c.client.Delete(c.ctx, j.name), "will be deleted once that is mended")
		c.require(j.status().State == "deleting", "status: %v", j.status())
		_, err := c.client.Submit(c.ctx, client.Submission{Spec: c.seal(), Cache: sharedCache})
		c.wantRefusal(err, "still being deleted")
		c.process("c1").kill()
		c.disk.down.lift()
		c.within(2*leaseTime, "the record to go", func() bool { return c.judge.record(j.name) == nil })
		c.wantFolders()
	})
}

func TestDeletionWaitsForAnUploadInFlight(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		c.disk.hung.begin()
		j := c.submit()
		c.within(patience, "an upload", c.disk.hung.struck)
		frozen := c.process("w1").freeze() // so that it does not call the upload off
		_, err := c.client.Cancel(c.ctx, j.name)
		c.must(err)
		time.AfterFunc(time.Second, c.disk.hung.lift)
		c.must(c.client.Delete(c.ctx, j.name))
		time.Sleep(3 * time.Second)
		c.require(frozen.Struck(), "the worker was not frozen")
		c.wantFolders()
	})
}

func TestSubmissionOutlivesTheDeletionOfItsData(t *testing.T) {
	scenario(t, 1, 0, func(c *cluster) {
		// Each round starts the submission a little later, so that the deletion meets every part of it.
		for round := range 24 {
			_, err := c.client.Submit(c.ctx, client.Submission{Spec: c.seal(fmt.Sprint("name=job", round)), Cache: sharedCache})
			c.must(err)
			deleted := make(chan error)
			if _, err = c.client.Cancel(c.ctx, fmt.Sprint("job", round)); err == nil {
				go func() { deleted <- c.client.Delete(c.ctx, fmt.Sprint("job", round)) }()
			}
			c.must(err)
			time.Sleep(time.Duration(round) * c.latency / 2)
			_, err = c.client.Submit(c.ctx, client.Submission{Spec: c.seal("name=next"), Cache: sharedCache})
			c.must(<-deleted)
			c.must(err)
			keys, err := c.store.List(c.ctx, "_data/")
			c.require(err == nil && len(keys) == 1, "in round %d the store holds %v (%v)", round, keys, err)
			_, err = c.client.Cancel(c.ctx, "next")
			c.must(err)
			c.must(c.client.Delete(c.ctx, "next"))
		}
	})
}

func TestUploadThatNoJobNamesIsDeletedLater(t *testing.T) {
	scenario(t, 1, 0, func(c *cluster) {
		c.submit()
		content := []byte("never submitted")
		c.must(c.call(func(leader *rpc.Leader) error {
			return leader.Put(c.ctx, rpc.ContentFile(fmt.Sprintf("%x", sha256.Sum256(content))), bytes.NewReader(content))
		}))
		for _, want := range []int{2, 1} {
			time.Sleep(61 * time.Minute)
			keys, err := c.store.List(c.ctx, "_data/")
			c.require(err == nil && len(keys) == want && slices.Contains(keys, "_data/"+c.seal().Data), "the store holds %v (%v)", keys, err)
		}
	})
}

func TestJobThatStartedOverResumesItsLastRunOnceEtcdIsLost(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		var name string
		for seed := range 11 { // 10 sorts before 9
			j := c.submitAs(client.Submission{Spec: c.seal("steps=2", fmt.Sprint("seed=", seed)), Fresh: true})
			j.finish()
			name = j.name
		}
		c.process("c1").kill()
		time.Sleep(2 * leaseTime)
		c.ledger.mu.Lock()
		clear(c.ledger.records)
		c.ledger.mu.Unlock()
		c.startCoordinator("c1")
		c.awaitLeader(2*leaseTime, "c1")
		c.wantRefusal(c.client.Delete(c.ctx, name), "there is no job")
		result := c.submit("steps=3", "seed=10").finish()
		c.require(result.StepsRun == 1, "it ran %d steps", result.StepsRun)
	})
}
