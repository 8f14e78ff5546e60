# Recognize handwritten digits with a small convolutional network. data/README.md credits the data.
name: digits-cnn
seed: 1
data:
  train: {table: data/digits.csv.gz, label: digit, shape: [1, 8, 8]}
  holdout: 0.2
model:
  layers:
    - conv: {channels: 32, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - relu
    - residual:
        - conv: {channels: 32, kernel: 3, padding: 1, bias: false}
        - batch_norm
        - relu
    - max_pool: 2
    - flatten
    - dropout: 0.3
    - dense: 10
optimizer: {name: adam, lr: 0.003}
batch: 64
epochs: 12
