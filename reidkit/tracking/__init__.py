"""From frames to tracks: the motion gate, the detector, the tracker and the embedding of crops. Knows no gallery."""
