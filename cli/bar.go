package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// barMargin is the columns that the percentage and the shortest bar take.
	barMargin = 15
	// defaultWidth is for a terminal that does not say.
	defaultWidth = 80
)

// newProgressBar returns a bar that fills the terminal's width, and leaves no trace when it is cleared.
func newProgressBar(terminal io.Writer, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(terminal), progressbar.OptionFullWidth(), progressbar.OptionUseANSICodes(true),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish(),
	}, options...)...)
}

// bar is the live line about a job. A nil bar shows nothing.
type bar struct {
	terminal *os.File
	drawn    *progressbar.ProgressBar

	// The time left goes by the pace since the first progress seen, which for a resumed job is not at step 0.
	firstStep int64
	firstAt   time.Time
}

func (b *bar) update(p *pb.ProgressEvent, at time.Time) {
	if b.drawn == nil {
		// One more than the steps, or the bar would finish, and be gone if the job were rolled back.
		b.drawn, b.firstStep, b.firstAt = newProgressBar(b.terminal, p.Steps+1), p.Step, at
	}
	rate := strings.ReplaceAll(humanize.SIWithDigits(p.SamplesPerS, 0, ""), " ", "")
	facts := []string{fmt.Sprint("step ", p.Step), fmt.Sprintf("loss %.3g", p.Loss), rate + " samples/s", plural(p.RingSize, "worker")}
	if done := p.Step - b.firstStep; done > 0 {
		left := time.Duration(float64(at.Sub(b.firstAt)) * float64(p.Steps-p.Step) / float64(done))
		facts = slices.Insert(facts, 1, fmt.Sprint(left.Round(time.Second), " left"))
	}
	// A line that wraps cannot be drawn over, so a narrow terminal gets only the first facts.
	width, _, _ := term.GetSize(int(b.terminal.Fd()))
	for len(facts) > 0 && len(strings.Join(facts, ", ")) > cmp.Or(width, defaultWidth)-barMargin {
		facts = facts[:len(facts)-1]
	}
	b.drawn.Describe(strings.Join(facts, ", "))
	_ = b.drawn.Set64(p.Step)
}

// above lets write put lines above the bar.
func (b *bar) above(write func()) {
	b.close()
	write()
	if b != nil && b.drawn != nil {
		_ = b.drawn.RenderBlank()
	}
}

func (b *bar) close() {
	if b != nil && b.drawn != nil {
		_ = b.drawn.Clear()
	}
}
