# The bundled detector. --data has YOLO labels; --unlabeled has pedestrian crops to paste in, and may be left out.
task: detector
network:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  height: 288
  width: 480
  channels: 64
min_height: 24
canvas: 320
epochs: 380
batch: 64
validation: 0.04
optimizer: {name: adamw, learning_rate: 0.002, weight_decay: 0.05, schedule: cosine, clip: 10}
