"""Running an exported file in OpenCV's `dnn` module."""

import cv2
import numpy as np

import reidkit
from reidkit.exporting.samples import open_samples
from reidkit.runtime.card import OUTPUTS
from reidkit.runtime.parity import compare_outputs


def assert_opencv_parity(path, source):
    """The file `path` in OpenCV agrees with the runner `source`, at batch sizes 3 and 1."""
    card, network = reidkit.read_model_card(path), cv2.dnn.readNetFromONNX(str(path))
    for batch_size in (3, 1):
        images = open_samples(None, card).parity_images[:batch_size]
        is_planar = card.input_layout == "float-nchw"
        network.setInput(np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32) if is_planar else images)
        assert compare_outputs(source(images), list(network.forward(OUTPUTS[card.kind])), card.precision)[1] is None
