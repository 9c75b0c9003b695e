# CAN for Market-1501:
#   reidkit train can-market --data Market-1501
task: embedder
network:
  backbone: mobilenetv3_large_100.ra_in1k
  height: 192
  width: 96
  last_stride: 1
  head: can
  dimensions: 512
  glimpses: 8
  joined: [2, 4, 8]
  scan: true
  batch_norm: true
pretrain: {epochs: 2, learning_rate: 0.0015}
epochs: 16
batch: 64
per_person: 4
validation: 0
optimizer: {name: adamw, learning_rate: 0.001, weight_decay: 0.05, schedule: cosine, clip: 10}
augment: {shift: 0.06, erase: 0.5}
loss: {identification: 1, smoothing: 0.1, scale: 8, triplet: 1, negatives: hardest, margin: 0.6}
