package cli

import (
	"bytes"
	"errors"
	"fmt"
	"image/png"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/predict"
)

func generateCommand() *cobra.Command {
	var prompt, out string
	var sampling predict.Sampling
	cmd := &cobra.Command{
		Use:   "generate MODEL.safetensors",
		Short: "Continue a text with a gpt model, or draw an rbm's filters and samples",
		Example: "  coord generate runs/gpt/model.safetensors --prompt 'Once upon'\n" +
			"  coord generate runs/rbm/model.safetensors --out rbm.png",
		Args: operands,
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := predict.Load(args[0])
			switch {
			case errors.Is(err, torch.ErrNotAllowed):
				return fmt.Errorf("%s holds a torch model, which this command cannot sample from: load it into your module with load_state_dict", args[0])
			case err != nil:
				return err
			case (prompt != "" || cmd.Flags().Changed("prompt")) == (out != ""):
				return errors.New("give either --prompt TEXT, for a gpt model, or --out FILE.png, for an rbm")
			case out != "":
				return writePicture(model, out, sampling.Seed)
			}
			stdout := stdoutForData()
			if err = model.Generate(cmd.Context(), stdout, prompt, sampling); err == nil {
				_, err = fmt.Fprintln(stdout)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&prompt, "prompt", "", "the `text` to continue")
	flags.IntVar(&sampling.Length, "length", 500, "the number of `bytes` to add to it")
	flags.Float64Var(&sampling.Temperature, "temperature", 1, "below 1 favors likely bytes, and 0 always picks the likeliest")
	flags.Uint64Var(&sampling.Seed, "seed", 0, "picks the sample")
	flags.StringVar(&out, "out", "", "write a picture to this PNG `file`")
	return cmd
}

func writePicture(model *predict.Model, path string, seed uint64) error {
	// This also keeps a slip from overwriting the model.
	if !strings.EqualFold(filepath.Ext(path), ".png") {
		return fmt.Errorf("--out %s: the picture is a PNG, so end its name with .png", path)
	}
	picture, err := model.Picture(seed)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		return err
	}
	return checkpoint.WriteFile(path, &file)
}
