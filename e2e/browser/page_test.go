//go:build browser

// Package browser tests the dashboard in Chromium, against real processes.
package browser

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// patience is what any one wait may take. Reaching it means a hang.
const patience = 30 * time.Second

// page is a tab in a browser of its own. Anything in its console fails the test, unless forgiven.
type page struct {
	t         *testing.T
	ctx       context.Context
	downloads string

	mu      sync.Mutex
	console []string
}

func open(t *testing.T) *page {
	path, err := exec.LookPath("chromium")
	harness.Check(t, err)
	p := &page{t: t, downloads: t.TempDir()}
	// The defaults stop background networking, and turn the sandbox off only for root.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1300, 1100),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(stop)
	p.ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	messages := chromedp.Console(p.ctx)
	go func() {
		for message, err := range messages {
			// The test's context ends just before its processes are killed.
			if err == nil && message.Type != "debug" && t.Context().Err() == nil {
				p.mu.Lock()
				p.console = append(p.console, message.String())
				p.mu.Unlock()
			}
		}
	}()
	t.Cleanup(func() { p.forgive() })
	_, err = chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: p.downloads,
	})
	harness.Check(t, err)
	return p
}

// forgive empties the console, in which each message must have one of the phrases. It returns how many there were.
func (p *page) forgive(phrases ...string) int {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	messages := p.console
	p.console = nil
	for _, message := range messages {
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) }) {
			p.t.Errorf("the console says: %s", message)
		}
	}
	return len(messages)
}

func (p *page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	harness.Check(p.t, chromedp.Do(ctx, actions...))
}

func (p *page) visit(url string) {
	p.t.Helper()
	p.do(chromedp.Navigate(url))
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.has(selector + ":enabled")
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// until waits for a JavaScript expression to be true. One that fails, as in mid-navigation, is tried again.
func (p *page) until(format string, args ...any) {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	for limit := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(limit) {
			text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			p.t.Fatalf("still waiting for %s (%v) in:\n%s", expression, err, text)
		}
	}
}

func (p *page) has(selector string) {
	p.t.Helper()
	p.until("document.querySelector(%q)", selector)
}

func (p *page) counts(selector string, want int) {
	p.t.Helper()
	p.until("document.querySelectorAll(%q).length === %d", selector, want)
}

// says waits for an element to show each of the phrases.
func (p *page) says(selector string, phrases ...string) {
	p.t.Helper()
	for _, phrase := range phrases {
		p.until("(e => e.checkVisibility() && e.innerText.includes(%q))(document.querySelector(%q))", phrase, selector)
	}
}

// draws waits for a chart's canvas to have the colour of its nth job.
func (p *page) draws(chart string, nth int) {
	p.t.Helper()
	p.until(`(canvas => {
		const hex = getComputedStyle(canvas).getPropertyValue('--colour-%d'), want = [1, 3, 5].map(i => parseInt(hex.substr(i, 2), 16));
		const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
		copy.drawImage(canvas, 0, 0);
		const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
		return pixels.some((_, at) => at %% 4 === 0 && want.every((value, i) => Math.abs(pixels[at + i] - value) < 3));
	})(document.querySelector('%s canvas'))`, nth, chart)
}
