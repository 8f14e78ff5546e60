data: {train: {table: rows.csv, label: kind}, holdout: 0.25}
model:
  embeddings: {dim: 2, columns: [color]}
  layers: [{dense: 4}, batch_norm, relu, {dropout: 0.1}, {dense: 3}]
optimizer: {name: adam, lr: 0.05}
schedule: {name: cosine, warmup: 2}
early_stop: {patience: 9}
priority: 5
batch: 9
shards: 2
steps: 6
