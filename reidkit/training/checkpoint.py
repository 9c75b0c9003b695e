"""The state from which an interrupted run resumes. Like the weights, it is safetensors and never a pickle."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from reidkit.files import write_atomically
from reidkit.networks.saved import read_metadata

FORMAT = 1
CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass
class TrainingState:
    """The field names are keys of the checkpoint's metadata."""

    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    best: float = -1.0
    log: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(
    directory: Path, task: torch.nn.Module, optimizer: torch.optim.Optimizer, state: TrainingState
) -> None:
    tensors = {f"task/{name}": tensor for name, tensor in task.state_dict().items()}
    for parameter_index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{parameter_index}/{name}": tensor for name, tensor in moments.items()}
    metadata = {"format": str(FORMAT), "state": json.dumps(asdict(state))}
    with write_atomically(directory / CHECKPOINT_FILE) as path:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, path, metadata)


def restore_checkpoint(directory: Path, task: torch.nn.Module, optimizer: torch.optim.Optimizer) -> TrainingState:
    path = directory / CHECKPOINT_FILE
    if not path.exists():
        return TrainingState()
    state = TrainingState(**json.loads(read_metadata(path, FORMAT)["state"]))
    tensor_groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        group_name, name = key.split("/")
        tensor_groups[group_name][name] = tensor
    task.load_state_dict(tensor_groups.pop("task"))
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    # Fused optimizers require each moment to have the memory format of its parameter.
    moments = {
        int(parameter_index): {
            name: torch.empty_like(parameters[int(parameter_index)]).copy_(tensor) if tensor.ndim else tensor
            for name, tensor in group_tensors.items()
        }
        for parameter_index, group_tensors in tensor_groups.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return state
