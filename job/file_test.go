package job

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep/lockstep/data"
)

const sample = `seed: 1
data:
  train: {table: rows.csv, label: kind}
  holdout: 0.25
model:
  layers:
    - dense: 5
    - relu
    - dense: 2
  loss: cross_entropy
optimizer:
  name: adam
  lr: 0.01
batch: 4
epochs: 3
`

const stepsPerEpoch = 8 // of sample: 30 of 40 rows train

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rows() string {
	text := "x,color,kind\n"
	for i := range 40 {
		text += fmt.Sprintf("%d,%s,%s\n", i*i%17, []string{"red", "blue", "NA"}[i%3], []string{"cat", "dog"}[i%2])
	}
	return text
}

// folder holds rows.csv, and job files.
type folder struct {
	*testing.T
	dir   string
	cache *data.Cache
}

func newFolder(t *testing.T) folder {
	f := folder{t, t.TempDir(), must(data.OpenCache(t.TempDir()))}
	f.write("rows.csv", rows())
	return f
}

func (f folder) write(name, content string) string {
	path := filepath.Join(f.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		f.Fatal(err)
	}
	return path
}

func (f folder) try(text string, sets ...string) (*Spec, error) {
	file, err := Load(f.write("job.yaml", text), sets)
	if err != nil {
		return nil, err
	}
	return file.Seal(f.Context(), f.cache, "")
}

func (f folder) seal(sets ...string) *Spec {
	f.Helper()
	spec, err := f.try(sample, sets...)
	if err != nil {
		f.Fatal(err)
	}
	return spec
}

// wantError checks how a message starts, and then that it has each further part of want, split at "...".
func (f folder) wantError(err error, want string) {
	f.Helper()
	got := strings.ReplaceAll(fmt.Sprint(err), f.dir+"/", "")
	for i, part := range strings.Split(want, "...") {
		if err == nil || !strings.Contains(got, part) || i == 0 && !strings.HasPrefix(got, part) {
			f.Errorf("\n got %.600s\nwant %s", got, want)
			return
		}
	}
}

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }

func TestDefaults(t *testing.T) {
	spec := newFolder(t).seal("batch=null", "optimizer=null", "early_stop={}", "data.holdout=0.1")
	got := fmt.Sprintln(spec.Name, spec.Shards, spec.Batch, spec.Workers, spec.Checkpoint, *spec.EarlyStop, spec.Shuffle, spec.ModelName(), spec.OptimizerName())
	if want := "job 8 32 {1 8} {{30s 0} 3} {3 0} true sequential adam\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestEverySpellingGivesOneSpec(t *testing.T) {
	f := newFolder(t)
	want := string(f.seal().Marshal())
	for name, text := range map[string]string{
		"byte-order mark": "\uFEFF" + sample,
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)),
		"UTF-16 big":      must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(sample)),
		"CRLF":            edit("\n", " # note\r\n"),
		"Latin-1 comment": "# caf\xe9\n" + sample,
		"markers":         "%YAML 1.2\n---\n" + sample + "...\n",
		"empty documents": "# title\n---\n" + sample + "---\n",
		"exponent":        edit("0.01", "1e-2", "epochs: 3", "epochs: 3E0"),
		"short numbers":   edit("0.01", ".01", "batch: 4", "batch: +4.0"),
		"leading zeros":   edit("epochs: 3", "steps: 024"),
		"anchors":         edit("seed: 1", "seed: &one 1\nworkers: {min: *one}"),
		"merge":           edit("  name: adam\n", "  <<: [&fast {lr: 9}, {name: adam}]\n"),
		"empty keys":      sample + "clip:\nearly_stop: ~\nname:\n",
		"defaults":        edit("lr: 0.01", "lr: 0.01\n  betas: [0.9, 0.999]", "model:", "model:\n  name: sequential") + "schedule: constant\nshards: 8\n",
		"JSON": "{\n\t\"seed\":1,\"data\": {\"train\": {\"table\": \".\\/rows.csv\", \"label\": \"k\\u0069nd\"}, \"holdout\": 0.25},\n" +
			"\t\"model\": {\n\t\t\"layers\": [{\"dense\": 5}, \"relu\", {\"dense\": 2}],\n\t\t\"loss\": \"cross_entropy\"\n\t},\n" +
			"\t\"optimizer\": {\"name\": \"adam\", \"lr\": 1e-02}, \"batch\": 4, \"epochs\": 3\n}",
	} {
		if spec, err := f.try(text); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := string(spec.Marshal()); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestBadFilesNameTheLineKeyAndCure(t *testing.T) {
	f := newFolder(t)
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for _, c := range [][2]string{
		{edit("epochs", "epoch"), `job.yaml:15: epoch: unknown key "epoch": did you mean "epochs"?`},
		{edit("batch", "batch_size"), `job.yaml:14: batch_size: ...did you mean "batch"?`},
		{edit("epochs", "epoch", "\n", " # note\r\n"), `job.yaml:15: epoch:`},
		{edit("lr:", "learning_rate:"), `job.yaml:13: optimizer.learning_rate: ...did you mean "lr"?`},
		{edit("adam", "adma"), `job.yaml:12: optimizer.name: unknown optimizer "adma": did you mean "adam`},
		{edit("0.01", "-1"), `job.yaml:13: optimizer.lr: must be in the range`},
		{edit("0.01", "0,01"), `job.yaml:13: optimizer.lr: must be a finite number, not the text "0,01"`},
		{edit("0.01", ".inf"), `job.yaml:13: optimizer.lr: must be a finite number`},
		{edit("0.01", "1e999"), `job.yaml:13: optimizer.lr: must be a finite number`},
		{edit("relu", "rleu"), `job.yaml:8: model.layers[1]...did you mean "relu"?`},
		{edit("dense: 2", "dense: 7"), `job.yaml:9: model.layers[2]`},
		{edit("dense: 5", "dense: 0"), `job.yaml:7: model.layers[0].dense`},
		{edit("holdout", "hold_out"), `job.yaml:4: data.hold_out: ...did you mean "holdout"?`},
		{edit("rows.csv", "gone.csv"), `job.yaml:3: data.train.table: ...gone.csv`},
		{edit("label: kind", "label: knid"), `job.yaml:3: data.train...kind`},
		{edit("batch: 4", "batch: 0"), `job.yaml:14: batch: must be a number of rows above 0...or full, not 0`},
		{edit("epochs: 3\n", ""), `job.yaml: the job has no length: add epochs or steps`},
		{edit("  holdout: 0.25\n", "") + "early_stop: {patience: 2}", `job.yaml:15: early_stop: ...add data.holdout or data.eval`},
		{"epochs: 1\n", `job.yaml: model: is missing`},
		{"epochs: 1\nmodel: {}", `job.yaml: data.train: name the data`},
		{sample + "shards: 5000", `job.yaml:16: shards: must be in the range [1,1024]`},
		{sample + "workers: {min: 9}", `job.yaml:16: workers.min: ...raise shards`},
		{sample + "workers: {min: 3, max: 2}", `job.yaml:16: workers.min: ...raise max`},
		{sample + "workers: 4", `job.yaml:16: workers: must be a map with keys among {min, max}`},
		{sample + "checkpoint: {every: soon}", `job.yaml:16: checkpoint.every: must be a time such as 30s`},
		{sample + "name: ../up", `job.yaml:16: name: "../up" cannot name a job`},
		{sample + "seed: 2", `job.yaml:16: the key "seed" is given twice, first at job.yaml:1`},
		{edit("  lr", "\tlr"), `job.yaml:13: this line is indented with a tab`},
		{edit("  train", "\ttrain", "  holdout", "\tholdout"), `job.yaml:3: this line is indented with a tab`},
		{edit("seed: ", "seed:\u00a0"), `job.yaml:1: this line has a no-break space`},
		{"```yaml\n" + sample + "```", `job.yaml:1: this line is a Markdown fence`},
		{edit("0.01", `"0.01"`), `job.yaml:13: optimizer.lr: must be a number, not the text "0.01": remove the quotes`},
		{sample + "---\n" + sample, `job.yaml:17: a second YAML document`},
		{edit("kind}", "kind"), `job.yaml:...not valid YAML`},
		{edit("seed: 1", "seed: *one"), `job.yaml:1: *one refers to no complete &one`},
		{edit("seed: 1", "seed: &self [*self]"), `job.yaml:1: *self refers to no complete &self`},
		{edit("seed: 1", "seed: !!python/object 1"), `job.yaml:1: tags`},
		{bomb, `job.yaml:5: a job may hold 10000 values`},
		{strings.Repeat("a:\n", 80_000), `job.yaml:20001: a job may hold 10000 values`},
		{"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", `job.yaml:2: a job may hold 10000 values`},
		{strings.Repeat("k", 100_000) + ": [" + strings.Repeat("1,", 9000) + "]", `job.yaml:1: a key may have 100 bytes`},
		{"a: " + strings.Repeat("[", 200_000), `job.yaml:1: values may nest 64 deep`},
		{strings.Repeat("- ", 100_000), `job.yaml:1: values may nest 64 deep`},
		{sample + strings.Repeat("#", maxFileBytes), `job.yaml: a job file may have 256 KiB at most`},
		{"", `job.yaml: this is not a job file`},
		{rows(), `job.yaml: this is not a job file`},
		{"a\x00:\x00", `job.yaml:1: this is not text`},
	} {
		_, err := f.try(c[0])
		f.wantError(err, c[1])
	}
}

func TestTheNameComesFromTheFile(t *testing.T) {
	f := newFolder(t)
	if name := must(Load(f.write("v1.2.yml", sample), nil)).Name(); name != "v1.2" {
		t.Errorf("the name is %q", name)
	}
	path := f.write("my job.yaml", sample)
	_, err := Load(path, nil)
	f.wantError(err, `my job.yaml: name: "my job" cannot name a job...set name to`)
	if name := must(Load(path, []string{"name=007"})).Name(); name != "007" {
		t.Errorf("the name is %q", name)
	}
}

func TestSetEqualsAnEdit(t *testing.T) {
	f := newFolder(t)
	f.write("a=b.csv", rows()+"1,red,cat\n")
	for text, sets := range map[string][]string{
		edit("0.01", "0.001"):                       {"optimizer.lr=1", "optimizer.lr=1e-3"},
		edit("dense: 5", "dense: 64"):               {"model.layers.0.dense=64"},
		edit("relu", "tanh"):                        {"model.layers[1]=tanh"},
		edit("    - relu\n", ""):                    {"model.layers.1=null"},
		edit("dense: 2", "dense: 2\n    - tanh"):    {"model.layers.3=tanh"},
		edit("adam", "sgd"):                         {"optimizer=sgd", "optimizer.lr=0.01"},
		edit("epochs: 3", "steps: 5"):               {"epochs=null", "steps=5"},
		edit("rows.csv", "a=b.csv"):                 {"data.train.table=a=b.csv"},
		sample + "clip: {norm: 2}":                  {"clip.norm=2"},
		sample + "checkpoint: {every: 1m, keep: 1}": {"checkpoint={every: 60s, keep: 1}"},
		sample: {"clip.norm=null", "optimizer.momentum=null", "early_stop=null"},
		edit("seed: 1", "seed: 18446744073709551615", "h: 4", "h: 5"): {"seed=18446744073709551615", "batch=5"},
	} {
		if got, want := f.seal(sets...).Marshal(), must(f.try(text)).Marshal(); string(got) != string(want) {
			t.Errorf("%v:\n got %s\nwant %s", sets, got, want)
		}
	}
}

func TestSetChangesOneUseOfAnAnchor(t *testing.T) {
	f := newFolder(t)
	got := must(f.try(edit("- dense: 5", "- &wide {dense: 5}\n    - *wide"), "model.layers.1.dense=6"))
	if want := must(f.try(edit("- dense: 5", "- dense: 5\n    - dense: 6"))); got.RunID() != want.RunID() {
		t.Errorf("the layers are %v", got.Model["layers"])
	}
}

func TestBadSetsAreNamed(t *testing.T) {
	f := newFolder(t)
	for set, want := range map[string]string{
		"optimizer.lr=fast":       `optimizer.lr: must be a finite number`,
		"optimiser.lr=1":          `optimiser: unknown key "optimiser": did you mean "optimizer"?`,
		"epoch=null":              `epoch: unknown key`,
		"clip={nrom: 1}":          `clip.nrom: ...did you mean "norm"?`,
		"model.layers.7.dense=9":  `model.layers: is a list of 3, so it has no element "7"`,
		"model.layers.last=relu":  `model.layers: is a list of 3`,
		"batch.size=1":            `batch: is the single value "4"`,
		"data.train.table=no.csv": `data.train.table: ...no.csv`,
		"epochs":                  `write it as path.to.key=VALUE`,
		"a..b=1":                  `write it as path.to.key=VALUE`,
		"epochs=":                 `the value is empty`,
		"clip={norm: 1":           `this is not valid YAML`,
	} {
		_, err := f.try(sample, set)
		f.wantError(err, "--set "+set+": "+want)
	}
	_, err := f.try(sample, "seed=3", "model.layers.2.dense=9")
	f.wantError(err, "job.yaml:9 with --set model.layers.2.dense=9: model.layers[2]: ")
}

func TestTheShorterLengthWins(t *testing.T) {
	f := newFolder(t)
	for want, sets := range map[int64][]string{
		3 * stepsPerEpoch:   {"steps=25"},
		23:                  {"steps=23"},
		3:                   {"batch=full"},
		1e9 * stepsPerEpoch: {"epochs=1e9"},
	} {
		if got := f.seal(sets...).Steps; got != want {
			t.Errorf("%v gives %d steps, want %d", sets, got, want)
		}
	}
}

func TestCheckpointIntervals(t *testing.T) {
	f := newFolder(t)
	for text, want := range map[string]Interval{"50": {Steps: 50}, "1m30s": {Duration: 90 * time.Second}} {
		if got := must(Unmarshal(f.seal("checkpoint.every=" + text).Marshal())).Checkpoint.Every; got != want {
			t.Errorf("%s is %+v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample, "a: &x [1, {b: *x}]\n<<: *x\n", "? a\n: |\n  text\n", "{a, b: , 'c': \"d\"}", "a: &\nb: *\n- !"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := parse(text, func(int) string { return "place" })
		if err != nil && !strings.HasPrefix(err.Error(), "place: ") {
			t.Errorf("the error has no place: %v", err)
		}
		if err == nil && root != nil {
			canonicalJSON(root.plain())
		}
	})
}
