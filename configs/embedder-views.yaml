# Fine-tunes the small bundled embedder on gray images and half bodies, at some cost on whole people in colour.
# Its teacher is the same embedder, which sees each image whole and in colour:
#   reidkit train embedder-views --data Market --data CUHK03 --data CUHK01 --unlabeled PHOTOS \
#     --set teacher.model=reidkit/assets/embedder.onnx --out runs/views
task: embedder
start_from: bundled
keep: 0.5
epochs: 18
batch: 64
per_person: 4
validation: 0.03
validations: 3
optimizer: {name: adamw, learning_rate: 0.00025, weight_decay: 0.03, schedule: cosine, clip: 10}
augment: {shift: 0.05, zoom: 0.08, erase: 0.25, background: 0.3, camera: 0.6, grey: 0.25, partial: 0.4}
loss: {identification: 1, smoothing: 0.1, scale: 12, triplet: 0.7, negatives: hardest}
teacher: {weight: 5, made_up: 32}
