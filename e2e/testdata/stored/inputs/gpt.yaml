data: {train: {text: text.txt, context: 8}}
model: {name: gpt, blocks: 1, heads: 1, width: 4}
optimizer: {name: sgd, lr: 0.5}
batch: 2
shards: 2
steps: 6
