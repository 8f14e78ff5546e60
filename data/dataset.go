package data

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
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

// Set is the rows for training, or those for evaluation. It is safe for concurrent use.
type Set struct {
	inputs, labels tensor.Tensor // a row's values are adjacent, so a shuffled batch touches few cache lines
	width          int           // of an encoded row
	encoder        encoder       // nil unless the rows are a table's
}

// Rows returns the number of rows.
func (s *Set) Rows() int { return s.inputs.Shape[0] }

// Inputs encodes the rows into dst, end to end, Schema.Width values each.
func (s *Set) Inputs(dst []float32, rows []int) {
	stored := s.inputs.Shape[1] * s.inputs.Type.Size()
	for i, row := range rows {
		to, from := dst[i*s.width:(i+1)*s.width], s.inputs.Bytes[row*stored:(row+1)*stored]
		switch {
		case s.inputs.Type == tensor.Uint8:
			vec.FromBytes(to, from)
		case s.encoder != nil:
			s.encoder.encode(to, raw.As[float32](from))
		default:
			copy(to, raw.As[float32](from))
		}
	}
}

// Classes fills dst with the class index of each row. The task must be Classification.
func (s *Set) Classes(dst []int32, rows []int) {
	classes := tensor.Values[int32](s.labels)
	for i, row := range rows {
		dst[i] = classes[row]
	}
}

// Targets fills dst with Schema.Targets scaled labels for each row. The task must be Regression.
func (s *Set) Targets(dst []float32, rows []int) {
	targets, n := tensor.Values[float32](s.labels), s.labels.Shape[1]
	for i, row := range rows {
		copy(dst[i*n:(i+1)*n], targets[row*n:])
	}
}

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

// fits reports whether encoding the set's rows stays within bounds. The file may have come from the network.
func (s *Set) fits(schema *Schema) bool {
	stored, encoded := s.width, s.width
	if s.encoder != nil {
		stored, encoded = len(schema.Columns), encodedWidth(schema.Columns)
	}
	if len(s.inputs.Shape) != 2 || s.Rows() < 1 || s.inputs.Shape[1] != stored || encoded != s.width ||
		s.inputs.Type != tensor.Float32 && (s.inputs.Type != tensor.Uint8 || s.encoder != nil) ||
		s.labels.Type != labelType(schema.Task) || !slices.Equal(s.labels.Shape, []int{s.Rows(), schema.Targets}) {
		return false
	}
	return schema.Task != Classification || schema.Targets == 1 && !slices.ContainsFunc(tensor.Values[int32](s.labels), func(class int32) bool {
		return class < 0 || int(class) >= len(schema.Classes)
	})
}

func labelType(task Task) tensor.Type {
	if task == Classification {
		return tensor.Int32
	}
	return tensor.Float32
}

func encodedWidth(columns []Column) int {
	width := 0
	for _, column := range columns {
		width += column.Width()
	}
	return width
}
