"""Reading the YAML files that users write: recipes, site files and export targets."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from reidkit.errors import UsageError

MAX_BYTES = 1_000_000


class Settings(BaseModel):
    """A group of settings that rejects an unknown name, with a suggestion."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                close_matches = difflib.get_close_matches(str(name).lower(), cls.model_fields, n=1)
                hint = (
                    f"did you mean {close_matches[0]!r}?"
                    if close_matches
                    else f"the settings are {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"unknown setting {name!r}; {hint}")
        return values


SettingsType = TypeVar("SettingsType", bound=Settings)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Every scalar but null is returned as text. An error names `origin` and the line number."""
    from reidkit.yaml_loader import load_yaml  # most commands read no YAML

    return load_yaml(text, origin)


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path}: over 1 MB, which is the limit for a settings file")
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise UsageError(f"{path}: expected lines of the form 'name: value'")
    return values


def validate_settings(schema: type[SettingsType], values: dict[str, Any], origin: str) -> SettingsType:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])).removesuffix(".0")
        message = first_error["msg"].removeprefix("Value error, ")
        raise UsageError(": ".join(filter(None, [origin, location, message]))) from None
