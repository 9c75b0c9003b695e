# Fine-tunes the small bundled embedder on a directory per person from your own cameras.
task: embedder
start_from: bundled
require_improvement: true
epochs: 20
batch: 32
per_person: 4
validation: 0.25
optimizer: {name: adamw, learning_rate: 0.0001, weight_decay: 0.01, schedule: cosine}
augment: {shift: 0.05, zoom: 0.08, erase: 0.3, background: 0.3, camera: 0.5}
loss: {identification: 0.3, smoothing: 0.1, scale: 12, triplet: 1, negatives: hardest}
