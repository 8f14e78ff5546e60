seed: 1
data:
  train: {text: ../../../LICENSE, context: 32}
  holdout: 0.1
model: {name: torch, file: models.py, args: {kind: transformer, dropout: 0.1}}
optimizer: {name: adamw, lr: 0.003, weight_decay: 0.1}
batch: 14
shards: 4
steps: 60
