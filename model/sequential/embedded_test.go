package sequential

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

const (
	tableRows  = 600
	tableModel = "{embeddings: {dim: 3, columns: [Ad, user], l2: 0.7}, layers: [{dense: 5}, tanh, {dense: 3}]}"
)

// tableProblem has embedded columns between plain ones, and a missing cell in every fifth row.
func tableProblem(text string, users int) problem {
	category := func(name string, n int) data.Column {
		return data.Column{Name: name, Kind: data.Category, Categories: make([]string, n), Counts: make([]int, n)}
	}
	p := problem{options: must(model.Decode(parse(text))), schema: schemaFor(data.Classification, []int{users + 8}, 3)}
	p.schema.Columns = []data.Column{{Name: "age", Kind: data.Number, Deviation: 2}, category("user", users), category("device", 2), {Name: "hour", Kind: data.Number, Deviation: 1}, category("ad", 4)}
	var cells []float32
	classes := make([]int32, tableRows)
	for row := range classes {
		draw := random.New(1, "table", uint64(row))
		for i, column := range p.schema.Columns {
			code := draw.Uint64(uint64(i)) % uint64(max(column.Width(), 2))
			if cells = append(cells, float32(code)); row%5 == 4 && i == row/5%5 {
				cells[len(cells)-1] = float32(math.NaN())
			} else if column.Kind == data.Category {
				column.Counts[code]++
			}
		}
		classes[row] = int32(draw.Uint64(9) % 3)
	}
	p.set = must(data.NewSet(p.schema, tensor.Of("", cells, tableRows, 5), tensor.Of("", classes, tableRows, 1)))
	m := p.build(1)
	p.weights = make([]float32, tensor.TotalLen(m.Parameters()))
	m.Init(p.weights)
	for i := m.(*embedded).gradient.HeadLen; i < len(p.weights); i++ {
		p.weights[i] *= 50 // large enough to matter, and still zero for a missing cell
	}
	return p
}

// An embedding is a dense layer with no bias on the one-hot code, so the two models must agree.
func TestEmbeddingsEqualAProductWithOneHotRows(t *testing.T) {
	p, oneHot := tableProblem(tableModel, 7), problem{options: must(model.Decode(parse("layers: [{dense: 10}, {dense: 5}, tanh, {dense: 3}]")))}
	const inputs, users, ads = 15, 1, 11 // places in a one-hot row
	head := p.build(1).(*embedded).gradient.HeadLen
	first := make([]float32, 10*inputs+10)
	for to, from := range map[int]int{0: 0, 4: 8, 5: 9, 6: 10} {
		first[to*inputs+from] = 1
	}
	places := map[int]int{} // in the first layer, of each embedded weight
	for d := range 3 {
		for user := range 7 {
			places[head+(1+user)*3+d] = (1+d)*inputs + users + user
		}
		for ad := range 4 {
			places[head+(8+1+ad)*3+d] = (7+d)*inputs + ads + ad
		}
	}
	for own, place := range places {
		first[place] = p.weights[own]
	}
	oneHot.schema, oneHot.set, oneHot.weights = p.schema, p.set, append(first, p.weights[:head]...)

	got, loss := p.mean(conform.Shards(40, 0, 300))
	dense, wantLoss := oneHot.mean(conform.Shards(340))
	want := append(dense[len(first):], make([]float64, len(got)-head)...) // a missing cell's vector has no gradient
	for own, place := range places {
		want[own] = dense[place]
	}
	wantClose(t, "the gradient and the loss", append(got, loss), append(want, wantLoss), 1e-6)
}

func TestEmbeddingsConform(t *testing.T) {
	p := tableProblem(tableModel, 50)
	conform.Checks.Run(t, p.subject(conform.Shards(0, 1, 70, 0, 0, 0, 13, 1), conform.Shards(0, 5, longShard+3, 0, 1, 9)))
}

func TestThePenaltyCountsEachCategoryOfTheWholeBatchOnce(t *testing.T) {
	const rows, shards, step, weight = 40, 4, 3, 40.0
	p, plan := tableProblem(tableModel, 50), data.NewPlan(tableRows, rows, shards, 1, true)
	m := must(p.options.Build(model.Env{Schema: p.schema, Shards: shards})).(*embedded)
	counts := map[int]int{} // of the vectors in use, by their offset
	for _, row := range data.NewPlan(tableRows, rows, 1, 1, true).Shard(nil, step, 0) {
		for column, offset := range map[int]int{1: m.gradient.HeadLen, 4: m.gradient.HeadLen + 51*3} {
			if cell := tensor.Values[float32](p.set.Stored())[5*row+column]; cell >= 0 {
				counts[offset+3*(1+int(cell))] = p.schema.Columns[column].Counts[int(cell)]
			}
		}
	}
	penalty := func(weights []float64) (sum float64) {
		for at, count := range counts {
			sum += weight * 0.7 / 2 * floats.Dot(weights[at:at+3], weights[at:at+3]) / float64(count)
		}
		return sum
	}
	want := append(fd.Gradient(nil, penalty, widen(p.weights), &fd.Settings{Formula: fd.Central, Step: 0.1}), penalty(widen(p.weights)))
	for held := range shards {
		gradient, batch := make([]float32, len(p.weights)), model.Batch{Set: p.set, Step: step, Plan: plan, First: held, Shards: [][]int{plan.Shard(nil, step, held)}}
		got := m.Penalize(p.weights, gradient, batch, weight)
		wantClose(t, "the gradient and the penalty", append(widen(gradient), got), want, 1e-6)
	}
}

func TestAStepsMemoryFollowsTheBatchAndNotTheVocabulary(t *testing.T) {
	p := tableProblem(tableModel, 200_000)
	for _, shards := range [][][]int{conform.Shards(40, 41), conform.Shards(300, 300)} {
		m, losses, sum := p.build(1).(*embedded), make([]model.Loss, 2), slices.Clone(p.weights)
		step := func() {
			conform.Fold(must(m.Gradient(p.weights, model.Batch{Set: p.set, Shards: shards}, losses)), sum, 1<<14, 2, true)
		}
		if bytes := allocated(step); bytes > int64(len(p.weights)) {
			t.Errorf("the first step took %d bytes, for %d weights", bytes, len(p.weights))
		}
		if n := testing.AllocsPerRun(3, step); n != 0 {
			t.Errorf("%v allocations in a later step", n)
		}
	}
}

func TestEmbeddingErrorsNameThePlaceTheCauseAndTheCure(t *testing.T) {
	table, images := tableProblem(tableModel, 20_000).schema, schemaFor(data.Classification, []int{1, 8, 8}, 3)
	for _, c := range []struct {
		embeddings, path, text string
		schema                 *data.Schema
	}{
		{"{l2: 1}", "embeddings", "{dim: 8}", table},
		{"{dim: 2, l2: -1}", "embeddings.l2", "range", table},
		{"{dim: 2, columns: [user, hour]}", "embeddings.columns[1]", "list it under `categorical`", table},
		{"{dim: 2, columns: [usr]}", "embeddings.columns[0]", `did you mean "user"`, table},
		{"{dim: 2, columns: [ad]}", "embeddings.columns", `"user" has 20000 categories`, table},
		{"{dim: 2}", "embeddings", "no categorical columns", images},
	} {
		options, err := model.Decode(parse("{layers: [{dense: 3}], embeddings: " + c.embeddings + "}"))
		if err == nil {
			_, err = options.Build(model.Env{Schema: c.schema})
		}
		if located, ok := errors.AsType[*option.Error](err); !ok || located.Path.String() != c.path || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: got %v, want %s: ...%s...", c.embeddings, err, c.path, c.text)
		}
	}
}

// BenchmarkEmbeddings times one worker's Gradient and Fold. Only clearing the sum should grow with the vocabulary.
func BenchmarkEmbeddings(b *testing.B) {
	for _, users := range []int{1000, 100_000} {
		b.Run(fmt.Sprint("users=", users), func(b *testing.B) {
			p := tableProblem("{embeddings: {dim: 16, columns: [user, ad]}, layers: [{dense: 64}, relu, {dense: 3}]}", users)
			m, batch := p.build(1), model.Batch{Set: p.set, Shards: conform.Shards(128, 128, 128, 128)}
			sum, losses, best := slices.Clone(p.weights), make([]model.Loss, 4), time.Hour
			for b.Loop() {
				began := time.Now()
				conform.Fold(must(m.Gradient(p.weights, batch, losses)), sum, 16<<10, 4, true)
				best = min(best, time.Since(began))
			}
			b.ReportMetric(best.Seconds()*1e6, "best-µs")
		})
	}
}
