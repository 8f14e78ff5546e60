name: ratings
seed: 1
data:
  # The ratings are synthetic. For real ones, put `table: ratings.csv` in place of synthetic_ratings.
  train: {synthetic_ratings: {users: 300, items: 200}, label: rating, categorical: [user, item]}
  holdout: 0.1
model: {name: factorization, rank: 8}
optimizer: {name: adamw, lr: 0.02, weight_decay: 0.1}
batch: 512
epochs: 20
