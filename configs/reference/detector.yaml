# The settings that only detector recipes have, with their defaults. embedder.yaml starts with the common ones.
# --data takes YOLO-labelled photos, which are shrunk to 960 pixels at most. --unlabeled optionally takes crops of
# single pedestrians, which are segmented with GrabCut and pasted in.
task: detector
epochs: 1                   # required
network:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k   # a timm model with strides 8, 16 and 32
  channels: 64              # the feature pyramid's width
  height: 288               # the input size of the exported model
  width: 480
canvas: 320                 # the side of the training collages; keep it above network.height, or tall people are missed
min_height: 24              # the shortest person to learn, in input pixels
