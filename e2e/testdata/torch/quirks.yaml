model: {name: torch, file: quirks.py, args: {quirk: none}}
optimizer: {name: adam, lr: 0.05}
batch: 20
shards: 4
steps: 40
