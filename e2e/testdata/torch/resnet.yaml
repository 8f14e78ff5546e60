seed: 1
data:
  train: {table: ../../../examples/data/digits.csv.gz, label: digit, shape: [1, 8, 8]}
  holdout: 0.2
model: {name: torch, file: models.py, args: {kind: resnet, dropout: 0.2}}
optimizer: {name: adam, lr: 0.003}
batch: 50
shards: 4
steps: 60
