"""Reading, editing and probing ONNX graphs."""

import copy
import heapq
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter

from reidkit.errors import ReidkitError, UsageError
from reidkit.runtime.card import INPUT, METADATA_KEY, ModelCard
from reidkit.runtime.onnx_runner import parse_card, start_session

OPSET = 18
IR_VERSION = 10
"""The newest version that both TensorRT 10.3 and the oldest supported ONNX Runtime read."""


def read_graph(path: Path) -> onnx.ModelProto:
    """The model in `path`, with its nodes in topological order."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    with path.open("rb") as file:  # PyTorch writes a zip or a pickle
        if file.read(2) in (b"PK", b"\x80\x02") or path.suffix.lower() in (".pt", ".pth", ".ckpt", ".safetensors"):
            raise UsageError(
                f"{path}: these are PyTorch weights; export it to ONNX first, with its own project's tools"
            )
    try:
        model = onnx.load(path, format="protobuf")
    except Exception as error:  # Errors of protobuf and onnx, and OSError for a missing external data file.
        raise ReidkitError(f"{path}: cannot be read as an ONNX model: {error}") from None
    if not model.graph.node:
        raise ReidkitError(f"{path}: cannot be read as an ONNX model: it contains no graph")
    try:
        sort_nodes(model.graph)
    except CycleError:
        raise ReidkitError(f"{path}: cannot be read as an ONNX model: its graph contains a cycle") from None
    return model


def serialize_with_card(model: onnx.ModelProto, card: ModelCard) -> bytes:
    """The content of a model file. `card` is also stored in `model`."""
    model.ir_version = min(model.ir_version, IR_VERSION)
    onnx.helper.set_model_props(model, {METADATA_KEY: card.to_json()})
    return model.SerializeToString()


def read_card(model: onnx.ModelProto, origin: str) -> ModelCard:
    return parse_card({entry.key: entry.value for entry in model.metadata_props}, origin)


def upgrade_opset(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    """A copy of `model`, converted if its opset is older than `version`."""
    if next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) >= version:
        return copy.deepcopy(model)
    try:
        converted = onnx.version_converter.convert_version(model, version)
    except RuntimeError as error:
        raise ReidkitError(f"the model cannot be converted to opset {version}; export it with that: {error}") from None
    converted.ir_version = IR_VERSION
    return converted


def list_subgraph_inputs(node: onnx.NodeProto) -> list[str]:
    """The names that the subgraphs of an If, Loop or Scan node read or return."""
    subgraphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    names = [name for subgraph in subgraphs for child in subgraph.node for name in list_node_inputs(child)]
    return names + [output.name for subgraph in subgraphs for output in subgraph.output]


def list_node_inputs(node: onnx.NodeProto) -> list[str]:
    """The names of all tensors that `node` depends on directly."""
    return [name for name in (*node.input, *list_subgraph_inputs(node)) if name]


def list_ancestors(nodes: Sequence[onnx.NodeProto], names: Sequence[str]) -> list[onnx.NodeProto]:
    """Those of the topologically sorted `nodes` that are needed to compute the tensors `names`."""
    required_names, ancestors = set(names), []
    for node in reversed(nodes):
        if required_names.intersection(node.output):
            required_names.update(list_node_inputs(node))
            ancestors.append(node)
    return ancestors[::-1]


def sort_nodes(graph: onnx.GraphProto) -> None:
    """Sort the nodes topologically, in place. A graph that is already sorted keeps its order."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, node in enumerate(nodes):
        sorter.add(index, *(producers[name] for name in list_node_inputs(node) if name in producers))
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    if order != sorted(order):
        sorted_nodes = [copy.deepcopy(nodes[index]) for index in order]
        del graph.node[:]
        graph.node.extend(sorted_nodes)


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto], weights: dict[str, np.ndarray]) -> None:
    """Replace the graph's nodes, add `weights` as initializers, and remove the unused initializers."""
    used_names = {name for node in nodes for name in list_node_inputs(node)} | {value.name for value in graph.output}
    tensors = [*graph.initializer, *(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())]
    tensors = [tensor for tensor in tensors if tensor.name in used_names]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))


def cast_input_first(model: onnx.ModelProto) -> onnx.ModelProto:
    """Modify and return `model` so that only a Cast reads its uint8 input, as TensorRT requires.

    PyTorch's exporter takes the batch size from the input's Shape, which the Cast's output has as well.
    """
    consumers = [node for node in model.graph.node if INPUT in node.input]
    if cast := next((node for node in consumers if node.op_type == "Cast"), None):
        for node in (node for node in consumers if node.op_type == "Shape"):
            node.input[0] = cast.output[0]
        cast_copy = copy.deepcopy(cast)
        model.graph.node.remove(cast)
        model.graph.node.insert(0, cast_copy)
    return model


def get_fixed_batch_size(model: onnx.ModelProto) -> int | None:
    """None if the batch dimension is dynamic."""
    return model.graph.input[0].type.tensor_type.shape.dim[0].dim_value or None


def iterate_activations(
    model: onnx.ModelProto, images: np.ndarray, names: list[str]
) -> Iterator[dict[str, np.ndarray]]:
    """The intermediate tensors `names`, for one minimal batch of `images` after another."""
    instrumented = copy.deepcopy(model)
    output_names = {value.name for value in instrumented.graph.output}
    instrumented.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in output_names)
    session = start_session(instrumented.SerializeToString(), "the graph")
    batch_size = get_fixed_batch_size(model) or 1
    for start in range(0, len(images), batch_size):
        batch = images.take(range(start, start + batch_size), axis=0, mode="wrap")
        yield dict(zip(names, session.run(names, {INPUT: batch}), strict=True))
