# Train the PyTorch module in lstm.py on a software licence, one byte at a time.
#   coord run examples/pytorch/lstm.yaml --python /path/to/python
name: lstm
seed: 1
data:
  train: {text: ../../LICENSE, context: 32}
  holdout: 0.1
model:
  name: torch
  file: lstm.py
  args: {width: 96, layers: 2, dropout: 0.1}
optimizer: {name: adamw, lr: 0.01}
schedule: {name: cosine, warmup: 20}
clip: {norm: 1.0}
batch: 32
shards: 4
steps: 150
