"""The constants of matching and linking that are set by hand. `scorer.py` has the fitted ones."""

VERSION = 7
"""Increment it with any change to names or identities, so that stored runs are refreshed."""

# The cohort
COHORT_SIZE = 128
"""More tracks give a steadier impostor distribution. Fewer follow changes of lighting sooner, and cost less time."""
GLIMPSE_S = 1.0
"""A shorter overlap of two tracks may be a duplicate box. An identity that is in view for less is unassigned."""
MAX_IMPOSTOR_Z = 5.0
"""The z-score at which cohort scores are clipped. Higher lets an enrolled person raise their own impostor mean."""
MEAN_PRIOR_WEIGHT, STD_PRIOR_WEIGHT, CENTER_PRIOR_WEIGHT = 1.0, 5.0, 15.0
"""The weight of each prior, in people. Lower adapts to a camera sooner, and with more noise."""

# Names
MIN_WEIGHT = 0.5
"""The evidence that a name needs, where a clear crop is 1. Lower names glimpses."""
MIN_LLR_MARGIN = 2.0
"""A track is unsure if its two best people are closer than this. Higher confuses fewer, and names fewer."""
NARROW_MATCH_FACTOR = 0.01
"""A match is narrow above this fraction of the rate, and outranked by a track with this fraction of its probability."""
UNSURE_RATE_FACTOR = 10.0
"""A track within this factor of the false-match rate is offered for review."""
OPENING_RATE_FACTOR = 0.5
"""A live sighting opens at this fraction of the rate, since it is tested repeatedly. Lower retracts less."""
MIN_POOLING_PROBABILITY = 0.9
"""Tracks that are linked with this probability are named by their centroid. Lower spreads a wrong name further."""

# Identities
MIN_LINK_PROBABILITY = 0.8
"""The probability that a merge needs. Lower gives fewer identities for each person, and more wrong links."""
NEIGHBOUR_COUNT = 10
"""How many candidates compete for each group. More is safer among look-alikes, and costs time."""
ADJACENT_TRACKS = 5
"""Tracks that start at most this many tracks apart have a recurrence rate of their own."""
MIN_DISPLACEMENT, CLEAR_WEIGHT = 0.1, 4.0
"""An identity that never moves this many box heights, and has less evidence than this, may be a static object."""

# Track chains across segment boundaries. Similarities are relative, as in `interpolate_crop_cosine`.
BOUNDARY_TOLERANCE_S = 1.0
"""A chain continues if its tracks end and start this near the boundary. Longer extrapolates older boxes."""
MAX_RECORDING_GAP_S = 5.0
"""Recordings whose clock times are further apart are not consecutive. Longer tolerates inexact clocks."""
MIN_CHAIN_IOU, MIN_PROOF_IOU = 0.3, 0.6
"""The IoU that a chain needs at a boundary, and that several need to prove two recordings consecutive."""
MIN_CHAIN_SIMILARITY = 0.3
"""What a chain needs if its recordings are known to be consecutive; otherwise 1. Lower joins different people."""

# Ranking
LIKELY_RATE = 0.2
"""The false discovery rate of the search results that are marked as likely."""
