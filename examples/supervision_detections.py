"""Name the people in supervision's `Detections`: python examples/supervision_detections.py VIDEO GALLERY OUT.jpg"""

import sys

import cv2
import numpy as np
import supervision as sv

import reidkit

video, gallery, image_path = sys.argv[1:]
capture, detector = cv2.VideoCapture(video), reidkit.Detector(channels="bgr")


def detect_people(frame: np.ndarray) -> sv.Detections:
    """Replace this with your own model and tracker. Without `tracker_id`, reidkit tracks the boxes."""
    boxes, scores = detector(frame)
    return sv.Detections(boxes, confidence=scores, class_id=np.zeros(len(boxes), int))


with reidkit.Site(gallery=gallery, channels="bgr") as site:
    camera, max_named_count = site.add_camera("door"), 0
    while (frame := capture.read()[1]) is not None:
        seconds, detections = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, detect_people(frame)
        people = camera.update(frame, seconds, boxes=detections.xyxy, track_ids=detections.tracker_id)
        # There is one result for each box, in order.
        detections.data["label"] = [seen.person or f"identity {seen.identity or '?'}" for seen in people]
        if (named_count := sum(bool(seen.person) for seen in people)) > max_named_count:
            image = sv.BoxAnnotator().annotate(frame.copy(), detections)
            cv2.imwrite(image_path, sv.LabelAnnotator().annotate(image, detections, detections.data["label"]))
            max_named_count = named_count

identities = site.get_identities()
for (camera_name, track), person in site.get_names().items():
    print(f"{person} is track {track} of {camera_name}, and identity {identities[camera_name, track]}")
