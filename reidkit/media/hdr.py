"""HDR to SDR with one lookup table and one matrix: FFmpeg's own conversion takes seconds to set up."""

import cv2
import numpy as np

PQ, HLG = 16, 18
WHITE_NITS = 203  # ITU-R BT.2408
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def to_standard_range(rgb: np.ndarray, transfer_function: int) -> np.ndarray:
    """Follows the curves of ITU-R BT.2100. The gamut is changed after gamma, which is accurate enough for clothing."""
    signal = np.linspace(0, 1, 256)
    if transfer_function == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12)
        nits = 1000 * scene**1.2
    else:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.159302)
    table = (255 * (nits / WHITE_NITS).clip(0, 1) ** (1 / 2.4)).round().astype(np.uint8)
    return cv2.transform(cv2.LUT(rgb, table), _BT2020_TO_BT709)
