package data

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strconv"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

// readerVersion rises whenever the same sources would be prepared into another file.
const readerVersion = 3

// reader is what a kind of source adds to Prepare, which does the rest: classes,
// holdout, the scaling of labels and the prepared file.
type reader interface {
	// read parses one source: first the training one, then any for evaluation.
	read(ctx context.Context, from *Source) (*part, error)

	// fit describes the inputs in schema, given the rows of the first part that are for training.
	fit(schema *Schema, training iter.Seq[int]) error
}

func newReader(s *Source, task Task, scratch *scratch) reader {
	switch {
	case s.Table != "":
		return &tableReader{task: task, scratch: scratch}
	case s.Images != "":
		return &imageReader{task: task, size: s.Size, scratch: scratch}
	case s.Text != "":
		return &textReader{context: s.Context, scratch: scratch}
	}
	return &arrayReader{task: task, scratch: scratch}
}

// part is the rows of one source. They lie in scratch files, not on the heap.
type part struct {
	rows      int
	unlabeled int // rows left out

	// input returns a row as it is stored: width elements of one type. It is called
	// only after fit, and its result is valid until the next call.
	input   func(row int) []byte
	element tensor.Type
	width   int

	// label returns a row's label values or, for classification, its one index into classes.
	// It is nil unless the task is supervised.
	label     func(row int) []float64
	classes   []string
	labelFile string

	// holdOut is set by a reader whose rows are not held out at random.
	holdOut func(share float64) ([]selection, error)
}

// selection is the rows of a part that make one Set.
type selection struct {
	*part
	count   int
	indexes iter.Seq[int]
}

// Prepare reads the spec's sources into one file in the cache and returns its id, which
// depends on the rows read and not on paths, compression or a table's dialect.
// Sources that were prepared before are only hashed. A Provider is run each time.
func (c *Cache) Prepare(ctx context.Context, spec Spec, task Task) (id string, err error) {
	if err := cmp.Or(spec.Validate(), spec.suits(task)); err != nil {
		return "", err
	}
	if spec.Eval != nil {
		spec.Eval = new(*spec.Eval)
	}
	for i, from := range spec.sources() {
		if provided := from.provided; provided != nil {
			if err := c.provide(ctx, from); err != nil {
				return "", option.At(sourceKeys[i], option.At(provided.name, err))
			}
			defer func() { err = provided.discard(from.Table, err) }()
		}
	}
	return c.prepareFiles(ctx, spec, task)
}

func (c *Cache) prepareFiles(ctx context.Context, spec Spec, task Task) (id string, err error) {
	files, err := listFiles(spec)
	if err != nil {
		return "", err
	}
	recipe, err := recipeOf(c.metered(ctx, "checking", files.paths()), spec, task, files)
	if err != nil {
		return "", err
	}
	if id = c.note(recipe); c.Has(id) {
		return id, nil
	}
	if id, err = c.build(c.metered(ctx, "reading", files.paths()), spec, task); err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	if files, err = listFiles(spec); err != nil {
		return "", err
	}
	if again, err := recipeOf(ctx, spec, task, files); again != recipe {
		return "", cmp.Or(err, errors.New("a data file changed while it was being read: run again when it is complete"))
	}
	c.setNote(recipe, id)
	return id, nil
}

func (c *Cache) build(ctx context.Context, spec Spec, task Task) (string, error) {
	scratch := &scratch{cache: c}
	defer scratch.close()
	reader := newReader(&spec.Train, task, scratch)
	var sets []selection
	unlabeled := 0
	for i, from := range spec.sources() {
		p, err := reader.read(ctx, from)
		if err != nil {
			return "", option.At(sourceKeys[i], err)
		}
		sets = append(sets, p.whole())
		unlabeled += p.unlabeled
	}

	schema := &Schema{Task: task, LabelScale: 1}
	if task.supervised() {
		schema.Targets = len(sets[0].label(0))
	}
	var err error
	if task == Classification {
		if schema.Classes, err = numberClasses(sets); err != nil {
			return "", err
		}
	}
	if spec.Holdout > 0 {
		if sets, err = holdOut(sets[0].part, spec.Holdout, spec.SplitSeed); err != nil {
			return "", option.At("holdout", err)
		}
	}
	for i := range sets {
		sets[i].indexes = untilDone(ctx, sets[i].indexes)
	}
	if task == Regression {
		schema.fitLabels(sets[0])
	}
	if task == Classification {
		schema.countClasses(sets[0])
	}
	if err := reader.fit(schema, sets[0].indexes); err != nil {
		return "", option.At("train", err)
	}
	if augment := spec.Augment; augment != nil && *augment != (Augment{}) {
		if err := augment.check(schema.Shape); err != nil {
			return "", option.At("augment", err)
		}
		schema.Augment = augment
	}
	if err := schema.Validate(); err != nil {
		return "", option.At("train", err)
	}
	return c.store(false, func(w io.Writer) error {
		return cmp.Or(c.writePrepared(w, schema, sets, unlabeled), ctx.Err())
	})
}

func (p *part) whole() selection {
	return selection{p, p.rows, func(yield func(int) bool) {
		for row := 0; row < p.rows && yield(row); row++ {
		}
	}}
}

// untilDone cuts rows short when ctx ends. The caller must then discard its result.
func untilDone(ctx context.Context, rows iter.Seq[int]) iter.Seq[int] {
	return func(yield func(int) bool) {
		rows(func(row int) bool { return ctx.Err() == nil && yield(row) })
	}
}

// writePrepared writes the file that parseDataset reads. Labels come first, so that bytes never misalign them.
func (c *Cache) writePrepared(w io.Writer, schema *Schema, sets []selection, unlabeled int) error {
	schemaText, err := json.Marshal(schema)
	if err != nil {
		return err
	}
	infos := make([]tensor.Info, 2*len(sets))
	for i, set := range sets {
		infos[i] = tensor.Info{Name: sourceKeys[i] + ".labels", Type: labelType(schema.Task), Shape: []int{set.count, schema.Targets}}
		infos[len(sets)+i] = tensor.Info{Name: sourceKeys[i] + ".inputs", Type: set.element, Shape: []int{set.count, set.width}}
	}
	if !schema.Task.supervised() {
		infos = infos[len(sets):]
	}
	if _, err := w.Write(safetensors.AppendHeader(nil, infos, map[string]string{
		keyVersion:   strconv.Itoa(formatVersion),
		keySchema:    string(schemaText),
		keyUnlabeled: strconv.Itoa(unlabeled),
	})); err != nil {
		return err
	}

	stored := raw.Bytes(make([]float32, schema.Targets))
	label := func(p *part, row int) []byte {
		schema.storeLabel(stored, p.label(row))
		return stored
	}
	input := func(p *part, row int) []byte { return p.input(row) }
	sections := []func(*part, int) []byte{label, input}
	if !schema.Task.supervised() {
		sections = sections[1:]
	}
	progress, reported := Progress{Stage: "storing"}, int64(0)
	for _, info := range infos {
		progress.Total += int64(info.Len() * info.Type.Size())
	}
	for _, section := range sections {
		for _, set := range sets {
			for row := range set.indexes {
				n, err := w.Write(section(set.part, row))
				if err != nil {
					return err
				}
				if progress.Done += int64(n); progress.Done-reported >= bufferSize || progress.Done == progress.Total {
					reported = progress.Done
					c.report(progress)
				}
			}
		}
	}
	return nil
}
