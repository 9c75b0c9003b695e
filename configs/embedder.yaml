# The first stage of the small bundled embedder; embedder-refine is the second.
# It learns from a larger teacher, on real and on synthetic identities:
#   reidkit train embedder --data Market --data CUHK03 --data CUHK01 --unlabeled PHOTOS \
#     --set teacher.model=teacher.onnx --out runs/embedder
task: embedder
network:
  backbone: mobilenetv3_large_100.ra_in1k
  height: 128
  width: 64
  instance_norm: true
  last_stride: 1
  relu: true
  head: stripes
  stripes: 4
  dimensions: 256
epochs: 150
batch: 128
per_person: 4
validation: 0.03
optimizer: {name: adamw, learning_rate: 0.003, weight_decay: 0.03, schedule: cosine, clip: 10}
augment: {shift: 0.05, zoom: 0.08, erase: 0.3, background: 0.3, camera: 0.8}
loss: {identification: 0.3, smoothing: 0.1, scale: 12, triplet: 0.5, negatives: hardest}
teacher: {weight: 10, made_up: 256, bank: 1000000}
