# Learn what handwritten digits look like, without their labels. data/README.md credits the data.
# `coord generate runs/rbm/model.safetensors --out rbm.png` then draws its filters and some samples.
name: rbm
seed: 1
data:
  train: {table: data/digits.csv.gz, ignore: [digit], shape: [8, 8]}
  holdout: 0.2
model: {name: rbm, hidden: 100, k: 5, persistent: true}
optimizer: {name: adam, lr: 0.02}
schedule: cosine
batch: 64
epochs: 200
