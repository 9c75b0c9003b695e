# PPR at a size that trains, baseline included, in about an hour on two CPU cores.
task: embedder
network:
  backbone: mobilenetv3_large_100.ra_in1k
  height: 128
  width: 64
  last_stride: 1
  head: stripes
  stripes: 2
  dimensions: 512
epochs: 24
batch: 64
optimizer: {name: adamw, learning_rate: 0.0015, weight_decay: 0.05, schedule: cosine, clip: 10}
augment: {shift: 0.06, erase: 0.5}
loss: {identification: 1, smoothing: 0.1}
pseudo: {method: ppr, count: 500}
