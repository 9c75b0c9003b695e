"""Loading the ONNX graph of a training directory or a model file."""

from pathlib import Path

import onnx

from reidkit.exporting.graph import cast_input_first, read_card, read_graph
from reidkit.runtime.card import STANDARD_LAYOUT
from reidkit.runtime.input_layout import convert_input_layout


def load_graph(path: Path) -> onnx.ModelProto:
    """The graph with the standard uint8 input. `path` is an ONNX file, or a training directory, which needs torch."""
    if not path.is_dir():
        model = read_graph(path)
        read_card(model, str(path))  # raises for a file without a valid card
        return cast_input_first(convert_input_layout(model, STANDARD_LAYOUT))  # files of release 0.1 need the Cast
    from reidkit.exporting.from_torch import to_graph
    from reidkit.networks.saved import load_network

    return to_graph(*load_network(path))
