"""Synthetic scenes of colored rectangles with known ground truth, and a fake detector and embedder for them."""

import cv2
import numpy as np

from reidkit.media.frame import Frame
from reidkit.runtime.card import ModelCard
from reidkit.tracking.pipeline import TrackingOptions, TrackingPipeline

COLORS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250), "white": (250, 250, 250)}
CALIBRATION = {"same_person": 0.9, "same_camera": 0.1, "level": 0.1, "spread": 0.1, "one_percent": 3.2}


def compute_masks(image):
    return [cv2.inRange(image, np.subtract(color, 60), np.add(color, 60)) for color in COLORS.values()]


class FakeDetector:
    """Misses people who are too small in its input. As from the inference server, its output may have no columns."""

    card = ModelCard("detector", "fake", 144, 240, min_height=12, stretch=1.33)
    fingerprint, device, image_count = "fake-detector", "cpu", 0

    def __call__(self, images):
        self.image_count += len(images)
        detections = [self.find_boxes(image) for image in images]
        shape = len(images), max(map(len, detections))
        boxes, scores = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.float32)
        for index, rows in enumerate(detections):
            boxes[index, : len(rows)], scores[index, : len(rows)] = np.reshape(rows, (-1, 4)), 0.9
        return [boxes, scores]

    def find_boxes(self, image):
        blobs = [blob for mask in compute_masks(image) for blob in cv2.connectedComponentsWithStats(mask)[2][1:]]
        return [(x, y, x + w, y + h) for x, y, w, h, _ in blobs if h >= 10 and w > 0.15 * h]


class UprightDetector(FakeDetector):
    def find_boxes(self, image):
        return [box for box in super().find_boxes(image) if box[3] - box[1] > box[2] - box[0]]


class FakeEmbedder:
    card = ModelCard("embedder", "fake", 32, 16, calibration=CALIBRATION)
    fingerprint, device, image_count = "fake-embedder", "cpu", 0

    def __call__(self, images):
        self.image_count += len(images)
        fractions = np.float32([[mask.mean() / 255 for mask in compute_masks(image)] + [0.3] for image in images])
        return [fractions / np.linalg.norm(fractions, axis=1, keepdims=True)]


def render_scene(people, size=(480, 288)):
    """`people` are (color, x of the center, y of the feet, height); later ones occlude earlier ones."""
    image = np.full((size[1], size[0], 3), 120, np.uint8)
    for color, x, y, height in people:
        corners = np.round([[x - height / 5, y - height], [x + height / 5 - 1, y - 1]]).astype(int).tolist()
        cv2.rectangle(image, *corners, COLORS[color], -1)
    return image


def render_fisheye_frame(index, angle):
    """A person with their feet at radius 100 and their head at radius 200, `angle` clockwise from the top."""
    image = cv2.circle(np.zeros((500, 640, 3), np.uint8), (320, 250), 250, (120, 120, 120), -1)
    polar_corners = [(100, angle - 0.13), (200, angle - 0.13), (200, angle + 0.13), (100, angle + 0.13)]
    corners = np.int32([(320 + radius * np.sin(a), 250 - radius * np.cos(a)) for radius, a in polar_corners])
    expected_box = [*corners.min(axis=0), *corners.max(axis=0)]
    return Frame.from_array(cv2.fillPoly(image, [corners], COLORS["red"]), index, index / 10), expected_box


def generate_frames(get_people, duration_s, fps=10, size=(480, 288)):
    """`get_people(time)` returns the people for `render_scene`."""
    for index in range(round(duration_s * fps)):
        yield Frame.from_array(render_scene(get_people(index / fps), size), index, index / fps)


def track_frames(frames, detector=None, embedder=None, **options):
    pipeline = TrackingPipeline(detector or FakeDetector(), embedder or FakeEmbedder(), TrackingOptions(**options))
    return [track for frame in frames for track in pipeline.update(frame)] + pipeline.close()


def get_color(track):
    return list(COLORS)[track.vector[:-1].argmax()]
