# Every setting of an embedder recipe, with its default. `--set` takes dotted names, as in loss.margin=0.2.

# The settings down to `checkpoint_seconds` apply to detectors too.
task: embedder              # required: embedder or detector
epochs: 1                   # required: the number of passes over the data
batch: 64                   # images in each step, for each process
seed: 0
# These end each stage sooner, and a cosine schedule shrinks to fit. If max_steps covers under half an epoch, only
# that many images are read.
max_steps: null
max_minutes: null
pretrained: true            # start from ImageNet weights; false selects random weights
start_from: null            # a training directory, or `bundled`, to fine-tune; its network is used
# With start_from: the fraction of those weights in an average with the trained ones. The average is validated and saved.
keep: 0
# With start_from and a validation above 0: keep those weights unless the trained ones are better on held-out data.
require_improvement: false
validation: 0.05            # the fraction of the training people, or of a detector's photos, that is held out
validations: 5              # how many times it is scored
terms: null                 # the terms of use on the model's card; by default those of the data
optimizer:
  name: adamw               # or sgd, with a momentum of 0.9
  learning_rate: 0.001
  weight_decay: 0.05        # biases and normalisation layers do not decay
  clip: null                # the maximum norm of the gradient
  schedule: cosine          # cosine has a warm-up; inverse is CAN's; step divides by ten every step_epochs
  step_epochs: 15

# These five may change when a run is resumed.
device: auto                # or cpu or cuda
workers: null               # processes that prepare batches; by default up to 8 on a GPU
cuda_graph: true            # on a single BF16 GPU, replay each step, since small networks otherwise wait on Python
memory_gb: 12               # images are held decoded in memory, and larger data is refused
checkpoint_seconds: 120

network:
  # alexnet, any timm model, osnet or osnet_192. The last two take 128x64 only and have no ImageNet weights.
  backbone: mobilenetv3_large_100.ra_in1k
  height: 128
  width: 64
  crop: null                # use only a central square with this side
  layer: pool5              # the layer to take features from; AlexNet also offers conv5
  last_stride: 2            # 1 doubles the feature map's height and width
  relu: false               # use ReLU in place of hard swish
  instance_norm: false      # normalise each crop's exposure and colour
  dropout: 0                # the backbone's
  # stripes averages horizontal bands and adds a linear layer; own is the backbone's last hidden layer; can is the
  # attention LSTM; fc is two linear layers.
  head: stripes
  stripes: 1
  dimensions: 256           # the head's width
  batch_norm: true          # whether a BatchNorm follows the head
  glimpses: 8               # CAN's steps
  joined: [2, 4, 8]         # the steps whose states are concatenated
  pooling: attention        # average or max replaces CAN's attention
  scan: false               # give each of CAN's glimpses a learnt position bias
freeze_backbone: false      # train the head alone
per_person: 1               # how many images of a person enter a batch together, or `all`
split: 0                    # which seeded split to use, of CUHK01, CUHK03 or VIPeR

loss:
  identification: 1         # the weights of the two losses; 0 switches one off
  triplet: 0
  smoothing: 0              # label smoothing
  # With a scale, the classifier sees the unit vector times that number, and otherwise the raw features. With a scale
  # and start_from, each class starts from its person's mean vector.
  scale: null
  negatives: random         # all positive pairs with random negatives; or hardest, each anchor's hardest triplet
  margin: 0.3

# Half of the crops are always mirrored.
augment:
  shift: 0                  # box jitter, as fractions of the size
  zoom: 0
  erase: 0                  # the probability of an occluder
  background: 0             # the probability of a recoloured background
  partial: 0                # the probability of a half body
  grey: 0                   # the probability of a grey image
  camera: 0                 # the strength of changes to blur, gamma, exposure, colour cast and noise, up to 1

# A first stage that trains the backbone with a softmax loss. By default there is none.
#pretrain:
#  epochs: 1                # required
#  learning_rate: 0.001     # required
#  data: null               # a data set to use in place of --data

# PPR. The pool is --unlabeled: a directory of person crops, or YOLO-labelled photos whose upright people are cut out.
pseudo:
  count: 0                  # how many pseudo-positives to add, which is the paper's K
  method: ppr               # the controls are disturb (DisturbLabel) and random (random samples with random labels)
  miner: null               # a training directory or ONNX file to mine with, in place of a baseline that is trained first

# Distillation. By default there is none.
#teacher:
#  model: null              # an embedder with as many dimensions as the student
#  weight: 10               # the weight of its loss
#  made_up: 0               # synthetic identities in each batch, composed from --data and --unlabeled
#  bank: 1000000            # how many synthetic identities there are in all
