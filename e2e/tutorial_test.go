package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// TestTutorial runs the page's sh blocks in one shell, and holds each to the text block after it.
func TestTutorial(t *testing.T) {
	s := newShell(t)
	page, err := os.ReadFile("../docs/tutorial.md")
	harness.Check(t, err)
	harness.Check(t, os.Symlink(example(""), s.path("examples")))
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n\n```text\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(steps) == 0 || len(steps) != strings.Count(string(page), "```sh") {
		t.Fatal("each block of commands needs a block of its output")
	}
	const mark = "end of the step"
	var script strings.Builder
	for _, step := range steps {
		script.WriteString(step[1] + "echo " + mark + "\n")
	}
	outputs := strings.Split(s.start("sh", "-ec", script.String()).Exits(0).Stdout(), mark+"\n")
	for i, step := range steps {
		// A line of three dots stands for any lines.
		shown := strings.ReplaceAll(regexp.QuoteMeta(step[2]), `\.\.\.`+"\n", "(.*\n)*")
		if !regexp.MustCompile("^" + shown + "$").MatchString(outputs[i]) {
			t.Errorf("%s\nprinted\n%s\nbut docs/tutorial.md shows\n%s", step[1], outputs[i], step[2])
		}
	}
}

func TestATrainedModelRefusesWhatItCannotUse(t *testing.T) {
	s := newShell(t)
	s.coord("run", example("rbm.yaml"), sets("epochs=1"), "--workers", 1, "--dir", ".")
	s.write("short.csv", "pixel_0_0,pixel_0_1\n1,2\n")
	if printed := s.start("coord", "predict", "model.safetensors", "short.csv").Exits(2, "short.csv:1", `"pixel_0_2"`).Stdout(); printed != "" {
		t.Errorf("printed %q before the error", printed)
	}
	s.start("coord", "evaluate", "short.csv", "short.csv").Exits(2, "not a safetensors file")
	s.start("coord", "generate", "model.safetensors", "--prompt", "a").Exits(2, "cannot continue a text")
	s.start("coord", "generate", "model.safetensors", "--out", "model.safetensors").Exits(2, ".png")

	s.coord("generate", "model.safetensors", "--out", "rbm.png")
	picture, err := os.ReadFile(s.path("rbm.png"))
	harness.Check(t, err)
	harness.WantPhrases(t, string(picture), "\x89PNG")
}
