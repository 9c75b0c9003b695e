# GeForce RTX 30, 40 and 50 cards and their workstation versions, with TensorRT or TensorRT-RTX.
box: an RTX desktop
capabilities: ["8.6", "8.9", "12.0"]
portable: true
precision: fp16
workspace_mb: 2048
embedder: {usual: 16, most: 64}
detector: {usual: 4, most: 16}
