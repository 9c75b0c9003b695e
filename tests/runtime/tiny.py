"""Small ONNX models in reidkit's contract, made without torch."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

from reidkit.exporting.graph import serialize_with_card
from reidkit.runtime.card import ModelCard

PIXELS = "floats = Cast<to=1>(images) planes = Transpose<perm=[0, 3, 1, 2]>(floats) centred = Sub(planes, grey)"


def build_graph(signature: str, body: str, opset: int = 18, **weights: np.ndarray) -> onnx.ModelProto:
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> tiny {signature} {{ {body} }}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def sample_normal(seed: int, *shape: int, size: float = 1.0) -> np.ndarray:
    return (size * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def build_embedder(seed: int = 0, batch: int | str = "N", gain: float = 1.0, **changed: np.ndarray) -> bytes:
    """`gain` scales the values between the second and third layers, and not the result."""
    weights = {
        "grey": np.array(128, np.float32),
        "first": sample_normal(seed, 8, 3, 4, 4, size=0.002),
        "second": sample_normal(seed + 1, 8, 8, 2, 2, size=0.2 * gain),
        "third": sample_normal(seed + 2, 64, 16, size=0.1 / gain),
        "last": np.array([1]),
    }
    model = build_graph(
        f"(uint8[{batch}, 32, 16, 3] images) => (float[{batch}, 16] vectors)",
        f"""{PIXELS} a = Conv<strides=[4, 4]>(centred, first) b = Relu(a) c = Conv<strides=[2, 2]>(b, second)
        flat = Flatten(c) raw = Gemm(flat, third) length = ReduceL2(raw, last) vectors = Div(raw, length)""",
        **weights | changed,
    )
    return serialize_with_card(model, ModelCard("embedder", f"tiny-{seed}", 32, 16))


def build_detector() -> bytes:
    model = build_graph(
        "(uint8[N, 32, 48, 3] images) => (float[N, 24, 4] boxes, float[N, 24] scores)",
        f"""{PIXELS} a = Conv<strides=[8, 8]>(centred, first) b = Reshape(a, shape) rows = Transpose<perm=[0, 2, 1]>(b)
        shift = Gather<axis=2>(rows, four) boxes = Add(shift, cells) logit = Gather<axis=2>(rows, fifth)
        scores = Sigmoid(logit)""",
        grey=np.array(128, np.float32),
        first=sample_normal(0, 5, 3, 8, 8, size=0.001),
        shape=np.array([0, 5, 24]),
        four=np.arange(4),
        fifth=np.array(4),
        cells=np.array([(x, y, x + 20, y + 40) for y in range(0, 32, 8) for x in range(0, 48, 8)], np.float32),
    )
    return serialize_with_card(model, ModelCard("detector", "tiny-detector", 32, 48))


def make_images(count: int, card: ModelCard, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (count, card.height, card.width, 3), np.uint8)
