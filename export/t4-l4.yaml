# Server cards that serve many cameras at once.
box: a T4 or L4
capabilities: ["7.5", "8.9"]
precision: fp16
workspace_mb: 4096
embedder: {usual: 32, most: 128}
detector: {usual: 8, most: 32}
