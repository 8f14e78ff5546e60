data: {train: {table: pixels.csv, shape: [2, 2]}}
model: {name: rbm, hidden: 3, persistent: true}
batch: 4
shards: 2
steps: 6
