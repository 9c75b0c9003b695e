"""Name the people in a video that OpenCV reads: python examples/opencv.py VIDEO GALLERY"""

import sys

import cv2

import reidkit

video, gallery = sys.argv[1:]
capture, reported_tracks = cv2.VideoCapture(video), set()
with reidkit.Pipeline(gallery=gallery, channels="bgr") as pipeline:
    while (frame := capture.read()[1]) is not None:
        seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        for sighting in pipeline.update(frame, seconds):
            if sighting.person and sighting.track not in reported_tracks:
                reported_tracks.add(sighting.track)
                print(f"{sighting.person} at {seconds:.1f} s, in the box {[round(side) for side in sighting.box]}")
