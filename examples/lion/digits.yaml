name: digits-lion
seed: 1
data:
  train: {table: ../data/digits.csv.gz, label: digit}
  holdout: 0.2
model:
  layers: [{dense: 64}, relu, {dense: 10}]
  loss: cross_entropy
optimizer: {name: lion, lr: 0.002, weight_decay: 0.1}
schedule: {name: cosine}
batch: 64
epochs: 20
