package cli

import (
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/data"
)

func cacheCommand() *cobra.Command {
	var asJSON bool
	show := func(usage func(*data.Cache) data.Usage, whyNotEmpty string) func(*cobra.Command, []string) error {
		return func(*cobra.Command, []string) error {
			cache, err := data.OpenCache("")
			if err != nil {
				return err
			}
			u := usage(cache)
			if asJSON {
				return printJSON(u)
			}
			size := humanize.Bytes(u.Bytes) + " in " + plural(u.Entries, "file")
			if u.Entries > 0 {
				size += whyNotEmpty
			}
			return printTable([][]string{{"folder", u.Dir}, {"size", size}, {"limit", humanize.Bytes(u.Limit)}})
		}
	}
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show the folder, size and limit of this machine's cache of prepared data",
		Long:  "Show the folder, size and limit of this machine's cache of prepared data.\n\nLOCKSTEP_CACHE sets the folder, and LOCKSTEP_CACHE_LIMIT the limit.",
		Args:  operands,
		RunE:  show((*data.Cache).Usage, ""),
	}
	empty := &cobra.Command{
		Use:   "clear",
		Short: "Empty the cache, but for the data of jobs that are running or starting",
		Args:  operands,
		RunE:  show((*data.Cache).Clear, ", kept for being open or used in the last seconds"),
	}
	addJSON(cmd.Flags(), &asJSON)
	addJSON(empty.Flags(), &asJSON)
	cmd.AddCommand(empty)
	return cmd
}

// quickPreparation is how long data may take to prepare before a bar appears.
const quickPreparation = 500 * time.Millisecond

// showPreparation draws the cache's progress on a terminal, until done is called.
func showPreparation(cache *data.Cache, stderr *os.File) (done func()) {
	if !isTerminal(stderr) {
		return func() {}
	}
	b, stage, next := &bar{terminal: stderr}, "", time.Now().Add(quickPreparation)
	cache.Progress = func(p data.Progress) {
		if time.Now().Before(next) {
			return
		}
		if next = time.Now().Add(100 * time.Millisecond); p.Stage != stage {
			b.close()
			// One more than the total, or the bar would finish, and be gone if a table were read again.
			b.drawn, stage = newProgressBar(stderr, p.Total+1, progressbar.OptionSetDescription(p.Stage+" data")), p.Stage
		}
		_ = b.drawn.Set64(min(p.Done, p.Total))
	}
	return func() {
		cache.Progress = nil
		b.close()
	}
}
