# PPR for CUHK03 with 100 test people:
#   reidkit train ppr-cuhk03 --data CUHK03:100 --unlabeled Market-1501/bounding_box_train
task: embedder
network:
  backbone: mobilenetv3_large_100.ra_in1k
  height: 128
  width: 64
  last_stride: 1
  head: stripes
  stripes: 2
  dimensions: 512
epochs: 8
batch: 64
validation: 0
optimizer: {name: adamw, learning_rate: 0.0015, weight_decay: 0.05, schedule: cosine, clip: 10}
augment: {shift: 0.06, erase: 0.5}
loss: {identification: 1, smoothing: 0.1}
pseudo: {method: ppr, count: 500}
