# CAN on VGG-16, with the settings of Liu et al., sections IV-B and IV-C. The paper states no number of epochs.
# For VIPeR, add --set pretrain.data=MARKET.
task: embedder
network:
  backbone: vgg16.tv_in1k
  layer: pool5
  height: 224
  width: 224
  dropout: 0.5
  head: can
  dimensions: 512
  glimpses: 8
  joined: [2, 4, 8]
  batch_norm: false
pretrain: {epochs: 30, learning_rate: 0.01}
epochs: 100
batch: 66
per_person: all
validation: 0.2
validations: 10
optimizer: {name: sgd, learning_rate: 0.001, weight_decay: 0.0005, schedule: inverse}
augment: {shift: 0.05}
loss: {identification: 1, scale: 1, triplet: 1, negatives: random, margin: 0.3}
