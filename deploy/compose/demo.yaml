# The job of `docker compose up`. It trains for far longer than it needs to, which leaves time to scale and kill workers.
name: demo
seed: 1
data:
  train: {table: ../../examples/data/digits.csv.gz, label: digit}
  holdout: 0.2
model:
  layers: [{dense: 256}, relu, {dropout: 0.3}, {dense: 256}, relu, {dropout: 0.3}, {dense: 10}]
optimizer: {name: adamw, lr: 0.001}
batch: 512
epochs: 15000
