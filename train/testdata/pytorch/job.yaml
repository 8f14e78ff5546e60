data:
  train: {inputs: images.idx, labels: classes.idx}
  shuffle: false
model:
  layers: [flatten, {dense: 11}, relu, {dense: 7}, tanh, {dense: 3}]
  loss: cross_entropy
batch: 12
steps: 20
