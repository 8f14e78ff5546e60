package predict

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/train"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want an error with %q, got %v", phrase, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// folder holds the same kinds of data under the names train and eval.
type folder struct {
	testing.TB
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) write(name string, content []byte) string {
	if err := os.MkdirAll(filepath.Dir(f.path(name)), 0o700); err != nil {
		f.Fatal(err)
	}
	if err := os.WriteFile(f.path(name), content, 0o600); err != nil {
		f.Fatal(err)
	}
	return f.path(name)
}

func newFolder(t testing.TB) folder {
	f, r := folder{t, t.TempDir()}, rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"train", "eval"} {
		f.write(name+".csv", table(r, 600))
		f.write(name+".txt", []byte(strings.Repeat("the cat sat on the mat\n", 130+len(name))))

		const side, rows = 6, 30
		pixels, labels := []byte{0, 0, 8, 3}, binary.BigEndian.AppendUint32([]byte{0, 0, 8, 1}, rows)
		for _, d := range []uint32{rows, side, side} {
			pixels = binary.BigEndian.AppendUint32(pixels, d)
		}
		for row := range rows {
			picture := image.NewGray(image.Rect(0, 0, side, side))
			for i := range picture.Pix {
				picture.Pix[i] = byte(r.IntN(200) + 20*(row%3))
			}
			var file bytes.Buffer
			must(0, png.Encode(&file, picture))
			f.write(fmt.Sprintf("%s/%d/%02d.png", name, row%3, row), file.Bytes())
			pixels, labels = append(pixels, picture.Pix...), append(labels, byte(row%3))
		}
		f.write(name+".idx", pixels)
		f.write(name+"-labels.idx", labels)
	}
	return f
}

// table has three labels, kind, side and price, and some missing cells.
func table(r *rand.Rand, rows int) []byte {
	text := []byte("a,b,color,kind,side,price\n")
	for range rows {
		a, b, color := r.IntN(100), r.IntN(100), r.IntN(4)
		text = fmt.Appendf(text, "%d,%d.5,%s,k%d,%s,%d\n", a, b, []string{"red", "green", "blue", ""}[color],
			(a+b+r.IntN(70))/90, []string{"=left", "right"}[(a+r.IntN(80))/90], 1_700_000_000+7*a-3*b+50*color+r.IntN(40))
	}
	return text
}

// train runs a job on the source, in which SET stands for train or eval. It returns the exported model and the final metrics.
func (f folder) train(source, rest string) (*Model, map[string]float64) {
	text := fmt.Sprintf("data: {train: %s, eval: %s}\n%s", strings.ReplaceAll(source, "SET", "train"), strings.ReplaceAll(source, "SET", "eval"), rest)
	cache := must(data.OpenCache(f.TempDir()))
	spec := must(must(job.Load(f.write("job.yaml", []byte(text)), nil)).Seal(f.Context(), cache, ""))
	parts := must(job.Build(spec, cache, 1))
	defer func() { _ = parts.Close() }()
	trainer := must(train.New(parts))
	outcome := must(trainer.Run(f.Context(), allreduce.Alone(spec.Shards), train.Unwatched{}, -1))
	snapshot, _ := trainer.Snapshot(nil)
	return must(Load(f.write("model.safetensors", must(checkpoint.Export(snapshot))))), outcome.Metrics
}

func (f folder) csv(m *Model, input data.Input) [][]string {
	var out bytes.Buffer
	if _, err := m.WriteCSV(f.Context(), &out, input); err != nil {
		f.Fatal(err)
	}
	return must(csv.NewReader(&out).ReadAll())
}
