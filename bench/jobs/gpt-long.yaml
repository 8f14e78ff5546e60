name: text-gpt-long
seed: 1
data:
  train: {text: text.txt, context: 160} # any text; the benchmark gives it random bytes, as the peer has
  holdout: 0.1
model: {name: gpt, blocks: 2, heads: 4, width: 192}
optimizer: {name: adam, lr: 0.001}
batch: 16
steps: 2000
