data: {train: {table: rows.csv, label: kind}, holdout: 0.25}
model: {name: boost, loss: cross_entropy, max_depth: 2, min_child_weight: 0.1}
shards: 2
steps: 6
