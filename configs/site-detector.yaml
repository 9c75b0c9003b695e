# Fine-tunes the bundled detector on YOLO-labelled frames from your own cameras.
task: detector
start_from: bundled
require_improvement: true
epochs: 20
batch: 16
validation: 0.15
optimizer: {name: adamw, learning_rate: 0.0002, weight_decay: 0.01, schedule: cosine, clip: 10}
