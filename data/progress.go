package data

import (
	"context"
	"os"
	"sync"

	"github.com/lockstep/lockstep/data/internal/source"
)

// Progress says how far Prepare has come. Done starts again with each Stage, and when a table must be read a second time.
type Progress struct {
	// Stage is "checking" (whether the files were prepared before), "reading" or "storing".
	Stage string
	// Done and Total are bytes.
	Done, Total int64
}

func (c *Cache) report(p Progress) {
	if c.Progress != nil {
		c.Progress(p)
	}
}

// metered returns a context under which reads of the files are reported as a stage.
func (c *Cache) metered(ctx context.Context, stage string, paths []string) context.Context {
	if c.Progress == nil {
		return ctx
	}
	p, offsets := Progress{Stage: stage}, make(map[string]int64)
	for _, path := range paths {
		if _, seen := offsets[path]; seen {
			continue
		}
		if info, err := os.Stat(path); err == nil {
			p.Total, offsets[path] = p.Total+info.Size(), 0
		}
	}
	var mu sync.Mutex
	return source.WithMeter(ctx, func(path string, offset int64) {
		mu.Lock()
		defer mu.Unlock()
		p.Done, offsets[path] = p.Done+offset-offsets[path], offset
		c.report(p)
	})
}
