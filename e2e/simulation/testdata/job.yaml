# A job so small that its arithmetic costs nothing. The data is random, with a noisy label.
name: points
seed: 1
data:
  train: {table: points.csv, label: class}
  holdout: 0.2
model:
  layers: [{dense: 6}, tanh, {dense: 2}]
  loss: cross_entropy
optimizer: {name: adam, lr: 0.05}
batch: 6
shards: 4
steps: 100
checkpoint: {every: 20}
