name: fashion-tanh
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
    - flatten
    - dense: 600
    - tanh
    - dense: 400
    - tanh
    - dense: 10
  loss: cross_entropy
optimizer: {name: adam, lr: 0.001}
batch: 192
epochs: 10
