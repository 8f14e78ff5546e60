name: fashion-vgg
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
    - conv: {channels: 24, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - relu
    - conv: {channels: 24, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - relu
    - max_pool: 2
    - conv: {channels: 48, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - relu
    - conv: {channels: 48, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - relu
    - max_pool: 2
    - flatten
    - dense: 10
  loss: cross_entropy
optimizer: {name: adam, lr: 0.001}
batch: 96
epochs: 10
