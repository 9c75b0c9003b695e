"""Choosing the output of another project's embedder that holds features, and not a classifier's logits."""

import logging
import re

import numpy as np
import onnx

from reidkit.errors import UsageError
from reidkit.exporting.fp16 import WEIGHTED_OPERATORS
from reidkit.exporting.graph import list_ancestors
from reidkit.exporting.heads import is_vector_output

log = logging.getLogger(__name__)

LOGITS_NAME = re.compile(r"logit|classifier|prob|softmax", re.IGNORECASE)
FEATURES_NAME = re.compile(r"feat|embed|descriptor", re.IGNORECASE)
CLASS_COUNTS = {
    702: "DukeMTMC-reID",
    751: "Market-1501",
    767: "CUHK03",
    1000: "ImageNet",
    1041: "MSMT17",
    4101: "MSMT17",
}


def select_feature_output(graph: onnx.GraphProto, outputs: list[np.ndarray], requested_name: str | None) -> int:
    """The index of `requested_name`, or else of the first vector output that is not a classifier's."""
    names = [output.name for output in graph.output]
    if requested_name is not None:
        if requested_name not in names:
            raise UsageError(f"it has no output named {requested_name!r}; choose from {', '.join(names)}")
        return names.index(requested_name)
    lengths = {name: output.shape[1] for name, output in zip(names, outputs, strict=True) if is_vector_output(output)}
    if not lengths:
        raise UsageError(f"an output of shape {outputs[0].shape} is not an embedder's; check --as")
    reasons = {name: _explain_logits(graph, name, lengths) for name in lengths}
    selected_name = next((name for name, reason in reasons.items() if reason is None), None)
    if selected_name is None:
        details = "; ".join(f"{name!r} {reason}" for name, reason in reasons.items())
        raise UsageError(
            f"it outputs a classifier's logits, not features ({details}); export it in evaluation mode, "
            "or name an output that does hold features with --output"
        )
    if len(names) > 1:
        log.info("Using the output %r of %s; --output selects another", selected_name, ", ".join(names))
    return names.index(selected_name)


def _explain_logits(graph: onnx.GraphProto, name: str, lengths: dict[str, int]) -> str | None:
    """The evidence that the output `name` holds logits, or None. `lengths` lists all vector outputs."""
    if LOGITS_NAME.search(name):
        return "is named like logits"
    if FEATURES_NAME.search(name):
        return None
    if lengths[name] in CLASS_COUNTS:
        return f"has {lengths[name]} values, the number of classes in {CLASS_COUNTS[lengths[name]]}"
    ancestors = list_ancestors(graph.node, [name])
    weighted_indices = [index for index, node in enumerate(ancestors) if node.op_type in WEIGHTED_OPERATORS]
    if not weighted_indices:
        return None
    if any(node.op_type in ("Softmax", "LogSoftmax") for node in ancestors[weighted_indices[-1] :]):
        return "is the result of a softmax"
    layers = {ancestors[index].output[0] for index in weighted_indices}
    for other_name in lengths:
        other_ancestors = list_ancestors(graph.node, [other_name])
        if {node.output[0] for node in other_ancestors if node.op_type in WEIGHTED_OPERATORS} < layers:
            return f"is computed by further layers from the features in {other_name!r}"
    return None
