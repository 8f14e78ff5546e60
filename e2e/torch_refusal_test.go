package e2e

import "testing"

var lstm = example("pytorch/lstm.yaml")

func TestATorchJobIsRefusedBeforeAnyPythonRuns(t *testing.T) {
	sh := newShell(t)
	for phrase, args := range map[string][]string{
		"name one that has PyTorch with --python": {"--python", sh.path("absent")},
		"Python exited with status 1":             {"--python", "false"},
		"model.file: open":                        sets("model.file=absent.py"),
		"model.file: is missing":                  sets("model.file=null"),
		"model.source: is filled in":              sets("model.source=pass"),
		"only shuffle applies":                    sets("data.train=null"),
		"model.device":                            sets("model.device=tpu"),
	} {
		sh.start("coord", "run", lstm, args).Exits(2, phrase)
	}
}
