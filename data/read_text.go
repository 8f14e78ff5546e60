package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/tensor"
)

// byteTokens is the size of a text's vocabulary.
const byteTokens = 256

// textReader cuts a text into windows of context+1 bytes, each of which begins on the last byte of the one before.
type textReader struct {
	context int
	scratch *scratch
}

func (r *textReader) read(ctx context.Context, from *Source) (*part, error) {
	f, err := source.OpenText(ctx, from.Text)
	if err != nil {
		return nil, option.At("text", err)
	}
	defer f.Close()
	text, err := r.scratch.spool(copyFrom(f))
	if err != nil {
		return nil, option.At("text", err)
	}
	if len(text) <= r.context {
		return nil, option.At("text", shortText(from.Text, len(text), r.context))
	}
	p := r.windows(text)
	p.holdOut = func(share float64) ([]selection, error) {
		// The margin keeps 0.1 of 30 bytes from rounding up to 4.
		cut := len(text) - int(math.Ceil(float64(share*float64(len(text)))-1e-6))
		if min(cut, len(text)-cut) <= r.context {
			return nil, fmt.Errorf("%v of %s leaves %d bytes for training and %d for evaluation, but each needs more than `context`, %d: change one of the two keys",
				share, from.Text, cut, len(text)-cut, r.context)
		}
		return []selection{r.windows(text[:cut]).whole(), r.windows(text[cut:]).whole()}, nil
	}
	return p, nil
}

func shortText(path string, size, context int) error {
	return fmt.Errorf("%s has %d bytes, but a context of %d needs %d: give a longer text", path, size, context, context+1)
}

func (r *textReader) windows(text []byte) *part {
	return &part{
		rows: (len(text) - 1) / r.context, element: tensor.Uint8, width: r.context + 1,
		input: func(row int) []byte { return text[row*r.context:][:r.context+1] },
	}
}

func (r *textReader) fit(schema *Schema, _ iter.Seq[int]) error {
	schema.Source, schema.Bytes = Text, true
	schema.Shape, schema.Targets, schema.Vocabulary = []int{r.context}, r.context, byteTokens
	return nil
}

func (s *stream) text(ctx context.Context) error {
	f, err := source.OpenText(ctx, s.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	window := make([]byte, s.schema.storedWidth())
	for kept := 0; ; kept = copy(window, window[len(window)-1:]) {
		n, err := io.ReadFull(f, window[kept:])
		switch ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
		case ended && kept == 0:
			return shortText(s.Path, n, len(window)-1)
		case ended:
			return nil
		case err != nil:
			return err
		}
		copy(s.input(), window)
		if err := s.endRow(); err != nil {
			return err
		}
	}
}
