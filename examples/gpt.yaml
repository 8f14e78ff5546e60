# Learn to write like a software licence, one byte at a time. The text is so short that more steps only
# raise the held-out loss. `coord generate runs/gpt/model.safetensors --prompt "You may"` then continues a text.
name: gpt
seed: 1
data:
  train: {text: ../LICENSE, context: 32}
  holdout: 0.1
model: {name: gpt, blocks: 2, heads: 4, width: 64}
optimizer: {name: adamw, lr: 0.005, weight_decay: 0.1}
schedule: {name: cosine, warmup: 20}
clip: {norm: 1.0}
batch: 32
steps: 120
