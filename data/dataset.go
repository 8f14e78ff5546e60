package data

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

// formatVersion is the version of a prepared file's layout.
const formatVersion = 1

// Keys of a prepared file's metadata.
const (
	keyVersion   = "lockstep.data_version"
	keySchema    = "lockstep.schema"
	keyUnlabeled = "lockstep.unlabeled"
)

// Dataset is prepared data, mapped into memory.
type Dataset struct {
	Schema *Schema
	// Eval is nil if the job has no evaluation data.
	Train, Eval *Set
	// Unlabeled counts the rows that were left out because they have no label.
	Unlabeled int

	file *mapping
}

// Close unmaps the data. Its sets must not be used afterwards.
func (d *Dataset) Close() error { return d.file.close() }

// Open checks the prepared file with the given id and maps it into memory.
// The cache keeps it until the Dataset is closed.
func (c *Cache) Open(id string) (*Dataset, error) {
	file, err := c.open(id)
	if err != nil {
		return nil, err
	}
	dataset, err := parseDataset(file.bytes)
	if err != nil {
		_ = file.close()
		return nil, fmt.Errorf("cannot use %s as data: %w", c.entryPath(id), err)
	}
	dataset.file = file
	return dataset, nil
}

func parseDataset(b []byte) (*Dataset, error) {
	tensors, metadata, err := safetensors.Parse(b)
	if err != nil {
		return nil, err
	}
	if version := metadata[keyVersion]; version != strconv.Itoa(formatVersion) {
		return nil, fmt.Errorf("its format version is %q, not %d: run the same release of Lockstep on every machine", version, formatVersion)
	}
	d := &Dataset{Schema: new(Schema)}
	if err := json.Unmarshal([]byte(metadata[keySchema]), d.Schema); err != nil {
		return nil, err
	}
	if d.Unlabeled, err = strconv.Atoi(metadata[keyUnlabeled]); err != nil {
		return nil, err
	}
	named := make(map[string]tensor.Tensor)
	for _, t := range tensors {
		named[t.Name] = t
	}
	for i, set := range []**Set{&d.Train, &d.Eval} {
		inputs, ok := named[sourceKeys[i]+".inputs"]
		if i > 0 && !ok {
			break
		}
		if *set, err = NewSet(d.Schema, inputs, named[sourceKeys[i]+".labels"]); err != nil {
			return nil, err
		}
	}
	return d, nil
}
