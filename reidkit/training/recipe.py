"""The recipe schema. configs/reference/ explains each setting."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from reidkit.errors import UsageError
from reidkit.files import ASSETS, get_bundled_directory
from reidkit.networks.detector import DetectorSpec
from reidkit.networks.embedder import EmbedderSpec
from reidkit.settings import Settings, parse_yaml, read_yaml, validate_settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class Optimizer(Settings):
    name: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cosine", "inverse", "step"] = "cosine"
    step_epochs: PositiveInt = 15
    clip: PositiveFloat | None = None


class Augment(Settings):
    shift: Fraction = 0.0
    zoom: Fraction = 0.0
    erase: Fraction = 0.0
    background: Fraction = 0.0
    camera: Fraction = 0.0
    grey: Fraction = 0.0
    partial: Fraction = 0.0


class Loss(Settings):
    identification: NonNegativeFloat = 1.0
    smoothing: Fraction = 0.0
    scale: PositiveFloat | None = None
    triplet: NonNegativeFloat = 0.0
    negatives: Literal["random", "hardest"] = "random"
    margin: NonNegativeFloat = 0.3


class Pretrain(Settings):
    epochs: PositiveFloat
    learning_rate: PositiveFloat
    data: Path | None = None


class Pseudo(Settings):
    count: NonNegativeInt = 0
    method: Literal["ppr", "random", "disturb"] = "ppr"
    miner: Path | None = None


class Teacher(Settings):
    model: Path | None = None
    weight: PositiveFloat = 10.0
    made_up: NonNegativeInt = 0
    bank: PositiveInt = 1_000_000


class Recipe(Settings):
    task: Literal["embedder", "detector"]
    epochs: PositiveFloat
    batch: int = Field(default=64, ge=2)
    optimizer: Optimizer = Optimizer()
    pretrained: bool = True
    start_from: Path | None = None
    keep: float = Field(default=0, ge=0, lt=1)
    require_improvement: bool = False
    seed: NonNegativeInt = 0
    validation: float = Field(default=0.05, ge=0, le=0.5)
    validations: PositiveInt = 5
    max_steps: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None
    terms: str | None = None

    # These do not affect the weights, and so may change when a run is resumed.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cuda_graph: bool = True
    workers: NonNegativeInt | None = None
    memory_gb: PositiveFloat = 12
    checkpoint_seconds: NonNegativeFloat = 120

    def get_identity(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json", exclude={"device", "cuda_graph", "workers", "memory_gb", "checkpoint_seconds"}
        )

    def get_start_directory(self) -> Path | None:
        return ASSETS / self.task if self.start_from == Path("bundled") else self.start_from

    def check_memory(self, byte_count: float) -> None:
        if byte_count > self.memory_gb * 1e9:
            raise UsageError(
                f"the training images take {byte_count / 1e9:.1f} GB once decoded, above memory_gb={self.memory_gb:g}; "
                "use fewer, or raise memory_gb"
            )


class EmbedderRecipe(Recipe):
    network: EmbedderSpec = EmbedderSpec()
    per_person: PositiveInt | Literal["all"] = 1
    split: NonNegativeInt = 0
    freeze_backbone: bool = False
    augment: Augment = Augment()
    loss: Loss = Loss()
    pretrain: Pretrain | None = None
    pseudo: Pseudo = Pseudo()
    teacher: Teacher | None = None

    @field_validator("loss")
    @classmethod
    def _require_loss_term(cls, loss: Loss) -> Loss:
        if not (loss.identification or loss.triplet):
            raise ValueError("identification and triplet cannot both be 0")
        return loss


class DetectorRecipe(Recipe):
    network: DetectorSpec = DetectorSpec()
    canvas: int = Field(default=320, ge=64, le=1024, multiple_of=32)
    min_height: PositiveInt = 24


def resolve_recipe_path(recipe: str | Path) -> Path:
    bundled_paths = {path.stem: path for path in get_bundled_directory("configs").glob("*.yaml")}
    if Path(recipe).is_file():
        return Path(recipe)
    if (name := str(recipe).removesuffix(".yaml")) in bundled_paths:
        return bundled_paths[name]
    close_matches = difflib.get_close_matches(name, bundled_paths, n=1)
    hint = (
        f"did you mean {close_matches[0]}?" if close_matches else f"the recipes are {', '.join(sorted(bundled_paths))}"
    )
    raise UsageError(f"{recipe} is neither a recipe nor a file; {hint}")


def read_recipe(path: Path, settings: Mapping[str, Any]) -> EmbedderRecipe | DetectorRecipe:
    """`settings` replace the file's values. Their names are dotted, as in `optimizer.learning_rate`."""
    values = read_yaml(path)
    for name, value in settings.items():
        *groups, key = name.split(".")
        section = values
        for group in groups:
            if not isinstance(section.get(group), dict):
                section[group] = {}
            section = section[group]
        section[key] = value
    if values.get("task") == "detector":
        return validate_settings(DetectorRecipe, values, path.name)
    return validate_settings(EmbedderRecipe, values, path.name)


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE from the command line. The value is plain text, unless it is a YAML list, mapping or null."""
    name, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise UsageError(f"--set {text}: expected KEY=VALUE")
    return name, parse_yaml(value, f"--set {name}") if value.startswith(("[", "{")) or value in ("", "null") else value
