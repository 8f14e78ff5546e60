package job

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model/torch"
)

// maxDatasetRows bounds the stand-in that prepareDataset writes, at a byte a row.
const maxDatasetRows = 1<<31 - 1

// sealTorch puts a torch model's file into the job's keys.
func (f *File) sealTorch(options torch.Options, dir string) (err error) {
	var train *data.Source
	if f.hasTrainingData() {
		train = &f.keys.Data.Train
	}
	if options, err = options.Seal(dir, train); err != nil {
		return err
	}
	f.options = options
	f.keys.Model, _ = option.Encode(options).(map[string]any)
	f.keys.Model["name"] = torch.Name
	return nil
}

func (f *File) hasTrainingData() bool {
	keys := f.root.child("data")
	return keys != nil && keys.child("train") != nil && !keys.child("train").isNull()
}

// checkDatasetKeys refuses the keys under data that a torch file's own dataset(split) leaves no use for.
func (f *File) checkDatasetKeys() error {
	if d := f.keys.Data; d.Eval != nil || d.Holdout != 0 || d.Augment != nil {
		return errors.New("has no train, so the rows come from the file's dataset(split), and only shuffle applies: add train, or split and augment in the file")
	}
	return nil
}

// prepareDataset prepares a stand-in for a torch file's datasets: as many rows, each of one zero.
// The batch plan picks among them as among any rows, and the model passes on their numbers.
func (f *File) prepareDataset(ctx context.Context, cache *data.Cache, options torch.Options) (id string, err error) {
	rows, err := options.Rows(ctx, f.keys.Seed)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "lockstep-rows")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var sources [2]*data.Source
	for i, n := range rows {
		if n > maxDatasetRows {
			return "", fmt.Errorf("%s: dataset(split) has %d rows, and the limit is %d", options.File, n, maxDatasetRows)
		}
		if n == 0 {
			continue
		}
		sources[i] = &data.Source{Inputs: filepath.Join(dir, fmt.Sprint(i, ".idx"))}
		header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0, 0, 0x08, 2}, uint32(n)), 1)
		if err := errors.Join(os.WriteFile(sources[i].Inputs, header, 0o600), os.Truncate(sources[i].Inputs, int64(len(header)+n))); err != nil {
			return "", err
		}
	}
	return cache.Prepare(ctx, data.Spec{Train: *sources[0], Eval: sources[1]}, options.Task())
}

// vetTorch refuses a torch model that does not repeat.
func vetTorch(ctx context.Context, cache *data.Cache, spec *Spec, options torch.Options) error {
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		return err
	}
	defer func() { _ = dataset.Close() }()
	return options.Vet(ctx, spec.env(dataset, 1))
}

// ownsRows reports whether the job's prepared data only stands in for a torch file's dataset(split).
func (s *Spec) ownsRows() bool { return s.ModelName() == torch.Name && s.Model["dataset"] == true }
