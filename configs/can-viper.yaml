# CAN for VIPeR. As in the paper, it starts from a network that has trained on Market-1501:
#   reidkit train can-viper --data VIPeR --set start_from=runs/can-market
task: embedder
epochs: 40
batch: 64
per_person: 2
validation: 0
optimizer: {name: adamw, learning_rate: 0.0015, weight_decay: 0.05, schedule: cosine, clip: 10}
augment: {shift: 0.06, erase: 0.5}
loss: {identification: 1, smoothing: 0.1, scale: 3, triplet: 1, negatives: hardest, margin: 0.6}
