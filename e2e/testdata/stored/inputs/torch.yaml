data: {train: {table: rows.csv, label: kind}}
model: {name: torch, file: tied.py}
optimizer: {name: adam, lr: 0.05}
batch: 12
shards: 2
steps: 6
