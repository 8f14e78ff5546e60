# Predict clicks from ids, most of them rare. The table is synthetic: data/README.md says how it is made.
# Compare with --set model.embeddings.l2=0, whose held-out loss soon rises.
name: clicks
seed: 1
data:
  train: {table: data/clicks.csv.gz, label: clicked}
  holdout: 0.2
model:
  embeddings: {dim: 4, columns: [user, ad], l2: 1}
  layers: [{dense: 16}, relu, {dense: 1}]
  loss: binary_cross_entropy
optimizer: {name: adam, lr: 0.003}
batch: 256
epochs: 7
