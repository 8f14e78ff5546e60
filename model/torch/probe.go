package torch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

const repeatCure = "Draw random numbers only from the global generators of torch, random and numpy.random, which Lockstep seeds, " +
	"use nothing of the clock or the process, and keep whatever lasts from pass to pass in a registered buffer"

// Probe implements model.Hosted. It runs a shard of the job's own size, as libraries pick their kernels by shape.
func (m *module) Probe(ctx context.Context) (_ string, err error) {
	if m.probe != "" {
		return m.probe, nil
	}
	if err := m.start(ctx); err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, m.child.kill)()
	defer func() { err = cmp.Or(ctx.Err(), err) }()
	var buffers []tensor.Tensor
	for _, b := range m.description.Buffers {
		buffers = append(buffers, tensor.Tensor{Info: b.Info, Bytes: m.memory[m.Layout.InitialBuffers+b.Offset:][:b.size()]})
	}
	_ = m.UseBuffers(buffers)

	var hashes [2]uint64
	for i := range hashes {
		if hashes[i], err = m.hashPasses(); err != nil {
			return "", err
		}
	}
	if hashes[0] != hashes[1] {
		return "", fmt.Errorf("%s does not repeat: the same batch, seed and weights gave another loss or gradient the second time. %s", m.load.File, repeatCure)
	}
	if err := m.tryLoneRow(); err != nil {
		return "", err
	}
	m.probe = fmt.Sprintf("%s, results %016x", m.Arithmetic, hashes[0])
	return m.probe, nil
}

// hashPasses hashes the initial state, and all that a training pass and an evaluation make of it.
func (m *module) hashPasses() (uint64, error) {
	hash, weights := xxh3.New(), m.floats(m.Layout.InitialWeights, m.weights)
	_, _ = hash.Write(raw.Bytes(weights))
	for _, b := range m.buffers {
		_, _ = hash.Write(b.Bytes)
	}
	if err := m.trainOn(m.shardRows()); err != nil {
		return 0, err
	}
	_, _ = hash.Write(raw.Bytes(m.gradients[0]))
	_, _ = hash.Write(raw.Bytes(m.statistics[0]))
	_, _ = hash.Write(raw.Bytes(m.results(0)[:1]))
	if set := m.env.Data.Eval; set != nil {
		if _, err := m.evaluate(weights, set, spread(set, min(m.shardRows(), evalRows)), nil); err != nil {
			return 0, err
		}
		_, _ = hash.Write(raw.Bytes(m.results(0)))
	}
	return hash.Sum64(), nil
}

// trainOn runs so many rows as the last shard, at the initial weights.
func (m *module) trainOn(rows int) error {
	set := m.env.Data.Train
	_, err := m.Gradient(m.floats(m.Layout.InitialWeights, m.weights), model.Batch{
		Set: set, Shards: [][]int{spread(set, rows)}, First: m.env.Shards - 1, Plan: m.plan(),
	}, make([]model.Loss, 1))
	return err
}

func (m *module) plan() data.Plan {
	return data.NewPlan(m.env.Data.Train.Rows(), m.env.Batch, m.env.Shards, 0, false)
}

// tryLoneRow finds now, and not at the end of an epoch, that a shard of one row is too small for the module's batch norm.
func (m *module) tryLoneRow() error {
	plan := m.plan()
	rows := plan.BatchRows(plan.StepsPerEpoch() - 1)
	if rows >= 2*m.env.Shards {
		return nil
	}
	err := m.trainOn(1)
	if err == nil || errors.Is(err, model.ErrLost) {
		return err
	}
	return fmt.Errorf("an epoch's last batch has %d rows, so one of its %d shards has a single row, which the module cannot train on: change batch or shards. %w", rows, m.env.Shards, err)
}

// spread picks rows from all over a set.
func spread(set *data.Set, n int) []int {
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i * set.Rows() / n
	}
	return rows
}
