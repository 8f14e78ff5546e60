package predict

import (
	"context"
	"fmt"
	"image"
	"io"
	"slices"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/portable"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Sampling says how Generate picks bytes.
type Sampling struct {
	// Length is the number of bytes.
	Length int
	// Temperature divides the logits: 1 follows the model's probabilities, and 0 always picks the likeliest byte.
	Temperature float64
	Seed        uint64
}

// Generate writes the prompt and then a text model's continuation of it to w, one byte at a time.
// The same arguments give the same text on any machine.
func (m *Model) Generate(ctx context.Context, w io.Writer, prompt string, s Sampling) error {
	writer, err := as[model.Writer](m, "cannot continue a text: use a gpt model")
	switch valid := s.Temperature >= 0; {
	case err != nil:
		return err
	case s.Length < 0:
		return fmt.Errorf("the length is %d: it must be 0 or more", s.Length)
	case !valid:
		return fmt.Errorf("the temperature is %g: it must be 0 or more, such as 0.8", s.Temperature)
	}
	text, logits := []byte(prompt), make([]float32, writer.Outputs())
	if _, err := w.Write(text); err != nil {
		return err
	}
	draws := random.New(s.Seed, "generate")
	for i := range s.Length {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := writer.Next(m.trained.Weights, text, logits); err != nil {
			return err
		}
		if !vec.AllFinite(logits) {
			return fmt.Errorf("%s gives a NaN or an infinity: use a checkpoint from before training diverged", m.path)
		}
		text = append(text, byte(sample(logits, s.Temperature, draws.Float32(uint64(i)))))
		if _, err := w.Write(text[len(text)-1:]); err != nil {
			return err
		}
	}
	return nil
}

// sample turns a draw from [0, 1) into a position, each as likely as softmax(logits/temperature) says.
func sample(logits []float32, temperature float64, draw float32) int {
	largest := slices.Max(logits)
	if temperature == 0 {
		return slices.Index(logits, largest)
	}
	var total float64
	cumulative := make([]float64, len(logits))
	for i, logit := range logits {
		total += portable.Exp((float64(logit) - float64(largest)) / temperature)
		cumulative[i] = total
	}
	return slices.IndexFunc(cumulative, func(sum float64) bool { return sum > float64(draw)*total })
}

// Picture draws what the model has learned: for an rbm, its filters, and samples that depend on the seed.
func (m *Model) Picture(seed uint64) (image.Image, error) {
	painter, err := as[model.Painter](m, "cannot draw a picture: use an rbm model")
	if err != nil {
		return nil, err
	}
	return painter.Paint(m.trained.Weights, seed)
}
