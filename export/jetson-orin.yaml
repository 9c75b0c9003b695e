# Orin Nano, Orin NX and AGX Orin, on JetPack 6.1 or later. GPU and CPU share memory, so batches are small.
box: a Jetson Orin
capabilities: ["8.7"]
precision: fp16
workspace_mb: 1024
embedder: {usual: 8, most: 32}
detector: {usual: 2, most: 8}
