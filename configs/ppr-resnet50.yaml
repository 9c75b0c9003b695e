# PPR on ResNet-50, with the Market-1501 settings of Zhu et al., sections 3.1 and 4.1. The paper states no batch size.
# For CUHK03, add --set epochs=25 --set optimizer.step_epochs=5 --set pseudo.count=700.
task: embedder
network:
  backbone: resnet50.a1_in1k
  height: 256
  width: 256
  crop: 224
  dropout: 0
  head: own
  batch_norm: false
epochs: 75
batch: 16
validation: 0.1
optimizer: {name: sgd, learning_rate: 0.001, weight_decay: 0.0005, schedule: step, step_epochs: 15}
augment: {shift: 0.0625}  # with the network's central crop, a random crop of 224 from 256
loss: {identification: 1}
pseudo: {method: ppr, count: 1000}
