# The second stage of the small bundled embedder. It learns from the labels alone, and keeps half of the first's weights:
#   reidkit train embedder-refine --data Market --data CUHK03 --data CUHK01 \
#     --set start_from=runs/embedder --out runs/refined
task: embedder
start_from: bundled
keep: 0.5
epochs: 28
batch: 64
per_person: 4
validation: 0.03
validations: 7
optimizer: {name: adamw, learning_rate: 0.0005, weight_decay: 0.03, schedule: cosine, clip: 10}
augment: {shift: 0.05, zoom: 0.08, erase: 0.4, background: 0.3, camera: 0.6}
loss: {identification: 1, smoothing: 0.1, scale: 12, triplet: 1, negatives: hardest}
