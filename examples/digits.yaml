# Recognize handwritten digits from 8 by 8 pixels. data/README.md credits the data.
name: digits
seed: 1
data:
  train: {table: data/digits.csv.gz, label: digit}
  holdout: 0.2
model:
  layers: [{dense: 64}, relu, {dense: 10}]
  loss: cross_entropy
optimizer: {name: adam, lr: 0.005}
batch: 64
epochs: 20
