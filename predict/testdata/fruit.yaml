# fruit.safetensors is the model of `coord run fruit.yaml`. The rows are made up.
data:
  train: {table: fruit.csv, label: fruit}
model:
  layers: [{dense: 2}]
optimizer: {name: adam, lr: 0.1}
epochs: 50
