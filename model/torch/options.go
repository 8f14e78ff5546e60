// Package torch trains a PyTorch module. Importing it registers the model "torch".
//
// Each instance has one Python child, which runs child.py and does only the forward and backward
// passes, on memory that the two share. A job's file is code, so nothing runs until Allow is called.
package torch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
)

// Name is the model's name in a job file.
const Name = "torch"

// maxSource keeps a job's spec, which holds the file, well within one value of etcd.
const maxSource = 128 << 10

func init() { model.Register(Name, Options{Device: "cpu", Threads: 1}) }

// Options are the keys under `model`.
type Options struct {
	File    string         `json:"file" help:"a Python file that defines build(**args), and may define loss and dataset"`
	Args    map[string]any `json:"args,omitempty" help:"the arguments of build"`
	Device  string         `json:"device" oneof:"cpu cuda" help:"where the module computes"`
	Threads int            `json:"threads" range:"[1,1024]" help:"PyTorch's threads in each worker; they change the bits, so the job fixes them"`
	Labels  data.Task      `json:"task,omitempty" oneof:"classification regression next_token unsupervised" help:"how the labels of the job's data are read"`
	Inputs  string         `json:"inputs,omitempty" oneof:"float32 int64" help:"the type in which an array's rows reach the module"`

	// Seal sets these, and a job file may not.
	Source  string `json:"source,omitempty" help:"the file's content"`
	Dataset bool   `json:"dataset,omitempty" help:"the rows come from the file's dataset(split)"`
}

// Validate checks the options together.
func (o Options) Validate() error {
	if o.File == "" {
		return option.At("file", errors.New("is missing: name a Python file that defines build(**args), such as file: model.py"))
	}
	return nil
}

// Task implements model.Options.
func (o Options) Task() data.Task {
	if o.Dataset {
		return data.Unsupervised
	}
	return cmp.Or(o.Labels, data.Classification)
}

// Seal reads File, relative to dir, into Source, and fits the options to the job's training data, which may be nil.
// Nothing else in this package opens a path that a job names.
func (o Options) Seal(dir string, train *data.Source) (Options, error) {
	switch {
	case o.Source != "":
		return o, option.At("source", errors.New("is filled in from model.file: remove it"))
	case o.Dataset:
		return o, option.At("dataset", errors.New("follows from the job having no data: remove it"))
	case train == nil && (o.Labels != "" || o.Inputs != ""):
		return o, errors.New("task and inputs say how the job's data is read, and the job has none: remove them, or add data")
	}
	if !filepath.IsAbs(o.File) {
		o.File = filepath.Join(dir, o.File)
	}
	source, err := readSource(o.File)
	if err != nil {
		return o, option.At("file", err)
	}
	o.File, o.Source, o.Dataset = filepath.Base(o.File), source, train == nil
	if train != nil && train.Text != "" {
		o.Labels = cmp.Or(o.Labels, data.NextToken)
	}
	if train != nil {
		o.Labels = o.Task()
	}
	return o, nil
}

// readSource gives one text for a file whatever editor saved it, so that its run id does not depend on that.
func readSource(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	source, err := io.ReadAll(io.LimitReader(file, maxSource+1))
	switch {
	case err != nil:
		return "", err
	case len(source) > maxSource:
		return "", fmt.Errorf("%s is over the limit of %d KiB: move most of it into a package that is installed on the workers", path, maxSource>>10)
	case !utf8.Valid(source) || bytes.IndexByte(source, 0) >= 0:
		return "", fmt.Errorf("%s is not Python source in UTF-8: name the file that defines build, and save it in that encoding", path)
	}
	return string(bytes.ReplaceAll(bytes.TrimPrefix(source, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))), nil
}

// Rows returns the lengths of the file's datasets for training and evaluation. The second may be 0.
func (o Options) Rows(ctx context.Context, seed uint64) ([2]int, error) {
	c, err := startChild(o.File, o.Threads)
	if err != nil {
		return [2]int{}, err
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.kill)()
	var d description
	err = c.ask("count", o.newLoad(seed), &d)
	return d.Rows, cmp.Or(ctx.Err(), err)
}

// Vet runs the model in two fresh processes, and refuses it unless they agree. It needs no GPU.
func (o Options) Vet(ctx context.Context, env model.Env) error {
	var probes [2]string
	var errs [2]error
	var both sync.WaitGroup
	for i := range probes {
		both.Go(func() {
			m, err := newModule(o, env)
			if err == nil {
				m.load.AnyDevice = true
				probes[i], err = m.Probe(ctx)
				_ = m.Close()
			}
			errs[i] = err
		})
	}
	both.Wait()
	if err := cmp.Or(errs[:]...); err != nil || probes[0] == probes[1] {
		return err
	}
	return fmt.Errorf("%s does not repeat: two processes gave other initial weights, samples or gradients. %s", o.File, repeatCure)
}

// Build implements model.Options.
func (o Options) Build(env model.Env) (model.Model, error) {
	return o.BuildContext(context.Background(), env)
}

// BuildContext implements model.HostedOptions.
func (o Options) BuildContext(ctx context.Context, env model.Env) (model.Model, error) {
	m, err := newModule(o, env)
	if err == nil {
		err = m.describe(ctx)
	}
	if err != nil {
		return nil, err
	}
	if env.Data == nil {
		_ = m.Close() // most that are built to predict never compute, and Evaluate starts a child
	}
	if task := o.Task(); m.Outputs() == 0 || task == data.NextToken {
		return measured{m}, nil
	}
	return m, nil
}
