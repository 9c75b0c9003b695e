"""Run the peer's script with a reidkit embedder in place of its own, for lookup.py.

    PYTHON benchmarks/lookup_peer.py EMBEDDER.onnx SCRIPT ARGUMENT...

PYTHON is the peer's interpreter, which needs no reidkit. SCRIPT must have a function `main`, and get its vectors from
`ReID(...).model.get_features(boxes, bgr_image)`. The crops are only resized: the crop inspector is not used.
"""

import runpy
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime

PEER_DIMENSION_COUNT = 512


class Embedder:
    def __init__(self, path):
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0]

    def get_features(self, boxes, image):
        """Unit vectors, padded with zeros to the peer's length."""
        corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:4])]).clip(0).astype(int)
        height, width = self._input.shape[1:3]
        crops = [cv2.resize(image[top:bottom, left:right], (width, height)) for left, top, right, bottom in corners]
        (vectors,) = self._session.run(None, {self._input.name: np.stack([crop[..., ::-1] for crop in crops])})
        return np.pad(vectors, [(0, 0), (0, PEER_DIMENSION_COUNT - vectors.shape[1])])


if __name__ == "__main__":
    embedder_path, sys.argv = sys.argv[1], sys.argv[2:]
    main = runpy.run_path(sys.argv[0])["main"]
    main.__globals__["ReID"] = lambda **_: SimpleNamespace(model=Embedder(embedder_path))
    main()
