# reidkit serve --config site.yaml    (or `match`, for the cameras without the app)
# Paths are relative to this file's directory. Options on the command line override what is set here.
# An omitted setting has its default. Only `cameras` is required, and `gallery` unless keep_unknown is true.
format: 1

# One directory of photos for each person. Changes apply within seconds, without a restart.
gallery: people

# Up to 256.
cameras:
  # A name and a URL are enough. ${NAME} is taken from the environment, and needs no escaping.
  entrance: rtsp://viewer:${CAMERA_PASSWORD}@192.0.2.10:554/stream1

  yard:
    url: rtsp://viewer:${CAMERA_PASSWORD}@192.0.2.11:554/stream1
    # People whose feet are in a zone are ignored. Corners are [x, y], from [0, 0] at the top left to [1, 1].
    # A list, or a mapping by name.
    ignore:
      - [[0, 0], [1, 0.2]]                # a rectangle, by two opposite corners
      - [[0.7, 1], [1, 0.6], [1, 1]]      # a polygon
    # Named areas in which `reidkit visits` measures time, as in {till: [[0.5, 0.4], [1, 1]]}. They need keep_unknown.
    #zones: {}
    # Find people from this height in pixels. By default the site's min_height.
    min_height: 60
    # The display aspect ratio, for a stream with non-square pixels.
    #aspect: 16:9
    # Degrees clockwise, for a camera that is mounted sideways: 90, 180 or 270.
    #rotate: 0
    # Columns x rows, for a stream that holds several lenses' images.
    #split: 1x1
    # Set to true for a fisheye on the ceiling.
    #fisheye: false
    # Connect again after this many seconds without a frame. Raise it for a camera that sends only on motion.
    #timeout_s: 5
    # Set to false to accept a self-signed certificate on rtsps:// or https://. SSL_CERT_FILE names other
    # certificate authorities.
    #verify_tls: true

# The run directory, by default named after this file. The compose file and the systemd unit set their own.
#out: runs/site

# Sightings and their crops are erased after this many days. By default the run's stored value, at first 30.
keep_days: 30

# Keep a video clip of each named sighting, beside its full-frame still. A clip has up to 45 seconds, and is copied
# from the stream without encoding.
#clips: false

# Also keep strangers' crops and vectors, for identities and for `reidkit search`.
#keep_unknown: false

# Find people from this height in pixels, on every camera. By default, a tenth of the frame height.
#min_height: 60

# The probability that a stranger's track gets any name.
#false_match_rate: 0.01

# auto, cpu, cuda or tensorrt. A device that is named and does not work is an error; auto falls back to the CPU.
#device: auto

# How many processes the cameras are distributed over. By default one for each eight cameras, and at most one per core.
#workers: 4

# Other models. `model` may also be bundled-small or bundled-large; a new run gets the large one on a GPU.
#model: models/embedder.onnx
#detector: models/detector.onnx
# Another crop inspector, or none.
#inspector: none

# Each event is POSTed here as JSON, and retried while the receiver is unavailable.
#webhook: https://alerts.example.com/reidkit
#webhook_token: ${WEBHOOK_TOKEN}

# Events, crops and Home Assistant's discovery go to this MQTT broker. Use mqtts:// for TLS.
#mqtt: mqtt://reidkit:${MQTT_PASSWORD}@192.0.2.5

# Serve /metrics and /health: a port on 127.0.0.1, or HOST:PORT.
#metrics: 9108
