name: fashion-lenet
seed: 1
data:
  train:
    inputs: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  eval:
    inputs: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
model:
  layers:
    - conv: {channels: 6, kernel: 5, padding: 2}
    - relu
    - avg_pool: 2
    - conv: {channels: 16, kernel: 5}
    - relu
    - avg_pool: 2
    - flatten
    - dense: 120
    - relu
    - dense: 84
    - relu
    - dense: 10
  loss: cross_entropy
optimizer: {name: adam, lr: 0.001}
batch: 64
epochs: 10
