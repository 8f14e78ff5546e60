# Recognize handwritten digits with gradient-boosted trees. data/README.md credits the data.
name: boost
seed: 1
data:
  train: {table: data/digits.csv.gz, label: digit}
  holdout: 0.2
model: {name: boost, loss: cross_entropy, max_depth: 4, eta: 0.3, subsample: 0.8, colsample_bytree: 0.5}
steps: 60
