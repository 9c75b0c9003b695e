"""The tracker's constants, each with its trade-off.

Lengths are in person heights and times in seconds, so they apply at any resolution and frame rate. Appearance
distances are normalized: about 0 for two crops of one person and 1 for crops of two, with any embedder. A track's
weight is the sum of its crops' qualities.
"""

# Sampling and the motion gate
STEP_S = 0.27
"""The interval between detections. Shorter tracks turns and crowds better, at a proportional cost."""
STABLE_STEP_S, STABLE_MIN_WEIGHT = 0.47, 1.5
"""The interval while no boxes overlap and all targets have this weight. Longer is faster, and detects entries late."""
GATE_PERSON_PIXELS = 10
"""The minimum person height in the gate's image. Higher detects smaller movements, and more noise."""
GATE_CHANGED_PIXELS = 4
"""The changed pixels that trigger the detector. Fewer triggers on noise; more misses small people."""
GATE_REFRESH_S = 15.0
"""The detection interval without any change. Shorter corrects a miss sooner, and costs more on empty footage."""
GATE_RETRY_S = 0.9
"""The same while a target is missed. It must be below EDGE_TIMEOUT_S, or one miss ends a stationary track."""
GATE_REPEATS, GATE_MEMORY_S = 2.5, 60.0
"""A pixel's change is background after this count without a person, with this decay time. Fewer learns sooner."""
GATE_MARGIN = 1.3
"""A pixel's threshold over its peak background change. Higher ignores more leaves, and people in front of them."""
GATE_OCCLUSION_PIXELS = 60
"""A background change of this area is searched every GATE_RETRY_S. Lower is safer, and triggers on large clocks."""
SKIM_CHANGED_PIXELS = 20
"""A skim decodes up to a keyframe with this many changed pixels. Fewer finds fainter people, and decodes more."""
SKIM_STATIONARY_IOU = 0.5
"""It does not for people whose boxes keep this IoU. Higher tracks small movements, and decodes more."""

# Detection in windows, on a CPU
WHOLE_TILE_INTERVAL_S = 3.0
"""A changed tile is detected whole at this interval. Shorter corrects a missed stationary person sooner."""
WINDOW_MIN_PIXELS = 2
"""A smaller connected change in the gate's image gets no window. Lower spends windows on noise."""
WINDOW_MARGIN, WINDOW_MIN_MARGIN = 0.25, 16
"""The context around a change, in its heights and at least in input pixels. More gives scores nearer to the tile's."""
MAX_WINDOW_CORES, MAX_WINDOW_FRACTION = 40, 0.8
"""A tile with more changes, or whose windows cost more than this fraction of it, is detected whole."""

# Detections
MIN_SCORE = 0.15
"""Boxes with a lower score are dropped. Lower tracks occluded people further, and embeds more background."""
CONFIDENT_SCORE = 0.5
"""The minimum score that starts a track. Lower finds faint people, and more static objects."""
NMS_IOU = 0.5
"""The IoU at which NMS drops the box with the lower score. Higher keeps overlapping people, and more duplicates."""
MIN_EDGE_ASPECT = 0.2
"""The minimum width over height of a box at the frame's side. Lower starts tracks earlier, on poorer crops."""

# The Kalman filter, as standard deviations
POSITION_STD = 0.05
"""Of a box's center. Higher smooths the path, and lags behind turns."""
CROWDED_STD_FACTOR = 1.6
"""The factor on that in a crowd. Higher relies on the prediction; lower follows boxes that contain two people."""
INITIAL_SPEED_STD = 0.8
"""Of a new target's speed. Higher tracks runners, and confuses neighbors at their second detection."""
ACCELERATION_STD = 0.45
"""Higher follows turns, and widens the gate of an occluded person."""
SIZE_GAIN, CROWDED_SIZE_GAIN = 0.5, 0.25
"""The smoothing gain of a box's size. Higher follows an approach; lower ignores occluded legs."""

# Association, in log odds
MOTION_BIAS = 2.0
"""Added to every pair. Higher bridges larger displacements; lower starts more tracks."""
SIZE_VARIANCE = 0.03
"""Of the log of the height between detections. Higher tolerates occluded legs, and swaps in depth."""
UNAMBIGUOUS_MARGIN = 4.0
"""A pair with this margin over the runner-up needs no embedding. Lower is faster, and relies more on motion."""
APPEARANCE_ODDS = 8.0
"""The log odds per unit of appearance distance. Higher prevents more swaps, and breaks tracks when people turn."""
NEUTRAL_DISTANCE = 0.5
"""The appearance distance whose log odds are 0."""
LOW_SCORE_MAX_DISTANCE = 0.7
"""A low-score box extends a track only within this distance. Higher lets tracks drift onto poles and signs."""
OVERLAP_COVERAGE = 0.2
"""The fraction of a box that another must cover to count as overlapping. Lower embeds more often."""

# Track lifetime
LOST_TIMEOUT_S = 3.0
"""The timeout of an undetected target. Longer bridges pillars, and delays the end of each live sighting."""
EDGE_TIMEOUT_S = 1.1
"""The same at the frame's edge. Longer interpolates boxes for people who exit and return."""
OCCLUSION_TIMEOUT_S = 1.5
"""For this long, an undetected target's predicted box lowers the quality of the crops that it overlaps."""
VISIBLE_TIMEOUT_S = 0.6
"""For this long, an undetected target is reported as visible. Longer conceals misses, and reports absent people."""
EMIT_DELAY_S = 0.7
"""A live track is emitted after this delay, in which it may join another. Shorter names sooner, and retracts more."""
EMIT_MIN_WEIGHT_CHANGE, EMIT_INTERVAL_S = 0.15, 1.0
"""It is emitted again when its weight changes by this fraction, or else at this interval. Lower matches more often."""
SINGLE_DETECTION_MIN_WEIGHT = 0.7
"""The weight that a track of one detection needs. Lower keeps the shortest visits, and more false detections."""
SHORT_TRACK_S, SHORT_TRACK_MIN_WEIGHT = 2.5, 0.25
"""A shorter track needs this weight. Lower keeps fragments of occluded people, and boxes of body parts."""

# Camera motion
CAMERA_CHANGED_FRACTION = 0.04
"""Optical flow is computed if this fraction of the gate's pixels changes outside people. Lower costs time."""
CAMERA_MIN_SHIFT = 0.03
"""A smaller displacement of the scene, in minimum person heights, is ignored. Lower mistakes noise for motion."""
CAMERA_TIMEOUT_S = 3.0
"""Every frame is read for this long after the camera has moved. Longer misses fewer gusts, and costs time."""

# Falls
FALL_SEARCH_INTERVAL_S = 0.8
"""A target that vanishes in the open is searched for on the floor at this interval. Shorter costs detections."""
FALL_REACH = 1.2
"""The half width of the search window. Higher covers longer falls, at a lower resolution."""
FALL_SIZE_RATIO = 1.6
"""The maximum ratio of lying length to standing height, or its inverse. Higher tolerates more foreshortening."""
LYING_MIN_ASPECT = 1.3
"""The width over height from which a box is horizontal. Lower includes people who crouch."""

# Static objects
STATIC_RADIUS = 0.5
"""A target within this distance of its origin may be a static object. Higher includes people who shift their feet."""
MIN_DISPLACED_STEPS = 4
"""So may one that returned after fewer detections. Lower keeps a chair that was briefly assigned a person's box."""
STATIC_MAX_SCORE = 0.75
"""A target with this mean score is never discarded as static. Lower keeps more coats on hooks."""
STATIONARY_MIN_ODDS = 6.0
"""Otherwise it needs these odds from the detector and the inspector. Higher drops chairs, and then seated people."""
STATIONARY_MIN_WEIGHT = 1.5
"""With a mean score below CONFIDENT_SCORE, it needs this weight too. Higher drops tripods, and short faint tracks."""
STATIC_MIN_DURATION_S, STATIC_MIN_CORRELATION = 300.0, 0.97
"""A stationary track of this duration and crop correlation is a mannequin. Shorter drops sleeping people."""

# Observations
FULL_DETAIL_HEIGHT = 64
"""In pixels. Shorter crops have a lower quality; lower gives blurred crops more weight."""
FULL_SCORE = 0.75
"""Crops with a lower score have a lower quality; lower gives uncertain boxes more weight."""
MIN_RELATIVE_QUALITY = 0.3
"""Crops below this fraction of a track's best quality are discarded. Higher is purer, and gains weight slower."""
MIN_INTERVAL_S, INTERVAL_PER_WEIGHT_S, MAX_INTERVAL_S = 0.15, 0.1, 0.9
"""The interval between embeddings grows with the weight. Shorter detects swaps sooner, at a proportional cost."""
RECENT_OBSERVATIONS = 16
"""A track can be cut before any of this many latest observations. More repairs older errors, and takes memory."""

# Repairs
SWAP_WINDOW_S = 3.0
"""For this long after two targets overlap, a swap can be undone. Longer can use better crops, and costs time."""
MAX_RELATED_DISTANCE = 0.7
"""Targets at a greater distance are not tested for a swap or a duplicate. Higher costs time."""
SWAP_MIN_GAIN = 0.2
"""The decrease in distance that undoes a swap. Lower undoes more swaps, and creates some between similar people."""
FULL_VOTE_WEIGHT = 1.5
"""The weight at which a part of a track counts fully in that gain. Lower acts sooner, on fewer crops."""
SPLIT_DISTANCE_CROWDED, SPLIT_DISTANCE_ISOLATED = 0.55, 0.8
"""The distance between prefix and suffix that splits a track. Lower mixes fewer people, and splits those who turn."""
SPLIT_MIN_WEIGHT = 0.8
"""The weight that both prefix and suffix need. Lower splits sooner, on a single outlier."""
JOIN_MAX_DISTANCE, JOIN_MIN_MARGIN = 0.4, 0.15
"""A new target joins a lost one within this distance, with this margin. Looser gives longer, less pure tracks."""
DISTANCE_UNCERTAINTY = 0.15
"""The error of a distance at a weight of 1. Higher makes splits and joins wait for more weight."""
JOIN_MAX_OVERLAP_S = 0.5
"""Two fragments of one track may overlap this long. Longer merges duplicate boxes, and also companions."""
DUPLICATE_IOU = 0.3
"""A short track with this IoU with a longer, similar one is a duplicate. Lower drops fragments of a companion."""
JOIN_RADIUS, MAX_SPEED = 0.4, 1.5
"""A lost person reappears within this radius, plus this speed per second. Higher joins runners, and wrong people."""

# Partial bodies, as fractions of the full body's height
FULL_BODY_ASPECT = 2.7
"""A crop with this height over width is not inspected. Higher detects more truncation at the knee, and costs time."""
MIN_TRUNCATION = 0.15
"""A smaller truncation is ignored. Lower aligns crops more exactly, and pads full bodies by mistake."""
MIN_EXTENT = 0.25
"""The minimum extent of a crop. Lower is more exact for a head alone, and gives the embedder fewer pixels."""
HEAD_FRACTION = 0.13
"""A head is too narrow to occlude the person behind it. Lower trims more of both people from that person's crop."""
OCCLUDER_MIN_WIDTH, MIN_UNOCCLUDED = 0.5, 0.35
"""A crop is trimmed above an occluder of this fraction of its width, if this extent remains. Lower trims more."""
EXTENT_MIN_PROBABILITY = 0.2
"""Below this person probability, the inspector's extent is ignored. Higher stretches more unusual partial bodies."""

# Grayscale, noise and shadows, in gray levels
GRAY_MAX_CHROMA, GRAY_MAX_OUTLIERS = 2.5, 0.03
"""An image is gray if less than this fraction deviates further from its tint. Higher includes overcast days."""
MAX_TINT, TINT_MIN_LUMA_RANGE = 20.0, 10.0
"""The strongest tint, and the luma range that it must span. Looser classifies uniformly colored scenes as gray."""
COLOR_MIN_WEIGHT = 3.0
"""A track that spans a switch to night mode uses its color part if that has this weight. Higher uses more gray."""
NOISE_FLOOR = 1.0
"""Added to the measured noise, since compression removes some. Higher warns about more dark cameras."""
SHADOW_MIN_SURFACE_LUMA, SHADOW_MIN_LUMA_RATIO = 120, 0.5
"""A shadow lies on a surface this bright, and keeps this fraction of its luma. Lower also drops people in haze."""
