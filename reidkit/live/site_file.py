"""Editing a camera's zones in site.yaml. The text is patched, so comments and ${VARIABLES} are preserved."""

import io
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from reidkit.errors import ReidkitError, UsageError
from reidkit.files import write_atomically
from reidkit.live.site import to_zone_list
from reidkit.settings import parse_yaml
from reidkit.tracking.zones import Zone, parse_zone

BYTE_ORDER_MARK = "\ufeff"
ZoneSetting = Literal["ignore", "zones"]


class SiteZone(NamedTuple):
    name: str
    """Empty for the zones of an `ignore` that is a list. One setting has either no names, or a name for each zone."""
    corners: Zone


@dataclass(frozen=True)
class TextEdit:
    """A replacement in the site file. Neither text contains a camera's URL, so both may be shown to a user."""

    offset: int
    line_number: int
    old_text: str
    new_text: str

    def apply(self, text: str) -> str:
        return text[: self.offset] + self.new_text + text[self.offset + len(self.old_text) :]


class SiteFile:
    """The content of a site file at the time of construction. Error messages name the file but not its directory."""

    def __init__(self, path: Path) -> None:
        self._name, self._path = path.name, path.resolve()
        with self._translate_errors():
            text = self._path.read_bytes().decode()
        self._text = text.removeprefix(BYTE_ORDER_MARK)
        self._prefix = BYTE_ORDER_MARK if text != self._text else ""

    def get_zones(self, camera: str, setting: ZoneSetting) -> list[SiteZone]:
        with self._translate_errors():
            return _split_settings(self._text, camera, setting)[1]

    def plan_edit(self, camera: str, setting: ZoneSetting, zones: Sequence[SiteZone]) -> TextEdit:
        """Return the edit that sets the camera's zones, after checking that it changes no other setting."""
        with self._translate_errors():
            other_settings, old_zones = _split_settings(self._text, camera, setting)
            edit = _plan_edit(self._text, camera, setting, old_zones, zones)
            if _split_settings(edit.apply(self._text), camera, setting) != (other_settings, list(zones)):
                raise LookupError  # for example, an anchor shares these lines with another camera
        return edit

    def write(self, edit: TextEdit) -> None:
        with self._translate_errors():
            is_writable = os.access(self._path, os.W_OK) and self._path.stat().st_mode & 0o222
            if is_writable:
                with write_atomically(self._path) as partial:
                    partial.touch(0o600)
                    partial.write_bytes((self._prefix + edit.apply(self._text)).encode())
                    shutil.copymode(self._path, partial)
        if not is_writable:
            raise ReidkitError(f"{self._name} is read-only")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ReidkitError(f"{self._name} cannot be accessed: {error.strerror}") from None
        except (YAMLError, UsageError, UnicodeError, LookupError, TypeError, AttributeError):
            raise ReidkitError(f"{self._name} is invalid, or has a layout that cannot be edited") from None


def format_zones(setting: ZoneSetting, zones: Sequence[SiteZone]) -> str:
    items = ", ".join(map(_format_zone, zones))
    is_mapping = setting == "zones" or any(zone.name for zone in zones)
    return f"{setting}: {{{items}}}" if is_mapping else f"{setting}: [{items}]"


def _format_zone(zone: SiteZone) -> str:
    corners = str([list(corner) for corner in zone.corners])
    is_plain = re.fullmatch(r"\w[\w-]*", zone.name) and zone.name.lower() != "null"
    return (
        f"{zone.name if is_plain else json.dumps(zone.name, ensure_ascii=False)}: {corners}" if zone.name else corners
    )


def _plan_edit(
    text: str, camera: str, setting: ZoneSetting, old_zones: list[SiteZone], zones: Sequence[SiteZone]
) -> TextEdit:
    def create_edit(key: Node, end: int, new_text: str) -> TextEdit:
        start = key.start_mark.index
        return TextEdit(start, key.start_mark.line + 1, text[start:end], new_text)

    newline, flow_text = "\r\n" if "\r\n" in text else "\n", format_zones(setting, zones)
    cameras = _get_entries(YAML().compose(io.StringIO(text, newline="")))["cameras"][1]
    name_key, settings = _find_camera(cameras, camera)
    if isinstance(settings, ScalarNode):  # only a URL, which follows the edit
        line_break = newline + " " * (name_key.start_mark.column + 2)
        name = text[name_key.start_mark.index : name_key.end_mark.index]
        gap = text[name_key.end_mark.index : settings.start_mark.index]
        comments = [line_break + comment for line in gap.splitlines() if (comment := _get_comment(line))]
        new_text = f"{name}:{''.join(comments)}{line_break}{flow_text}{line_break}url: "
        return create_edit(name_key, settings.start_mark.index, new_text)
    entries, is_flow = _get_entries(settings), getattr(settings, "flow_style", False)
    key, value = entries.get(setting) or entries["url"]
    line_break = newline + " " * key.start_mark.column
    if setting not in entries:
        return create_edit(key, key.end_mark.index, f"{flow_text}{', ' if is_flow else line_break}url")
    if is_flow:
        return create_edit(key, _get_end_mark(value).index, flow_text)
    is_empty = isinstance(value, ScalarNode) and not value.value
    end_mark = key.end_mark if is_empty else _get_end_mark(value)
    end = end_mark.index + len(text[end_mark.index :].partition("\n")[0].removesuffix("\r"))
    masked_text = text
    for name_key, _ in _get_entries(value).values():  # a name may contain a #
        first, last = name_key.start_mark.index, name_key.end_mark.index
        masked_text = masked_text[:first] + masked_text[first:last].replace("#", " ") + masked_text[last:]
    comments = list(map(_get_comment, masked_text[key.start_mark.index : end].splitlines()))
    return create_edit(key, end, line_break.join(_format_block(comments, key, value, old_zones, zones)))


def _format_block(
    comments: list[str], key: Node, value: Node, old_zones: list[SiteZone], zones: Sequence[SiteZone]
) -> list[str]:
    """Return one line per zone. `comments` has an entry for each old line.

    A zone keeps the comments above and beside it while its name or its corners stay, and they go if it does.
    """
    items = value.value if isinstance(value, SequenceNode) else [item for _, item in _get_entries(value).values()]
    comments_by_key: dict[str | Zone, list[str]] = {}
    first_line = 1
    for zone, item in zip(old_zones, items, strict=True) if len(items) == len(old_zones) else ():
        end_line = _get_end_mark(item).line - key.start_mark.line + 1
        comments_by_key |= dict.fromkeys(filter(None, zone), comments[first_line:end_line])
        first_line = max(first_line, end_line)
    block = [f"{f'{key.value}:' if zones else format_zones(key.value, [])}  {comments[0]}".rstrip()]
    for zone in zones:
        *leading_comments, trailing_comment = (
            comments_by_key.get(zone.name) or comments_by_key.get(zone.corners) or [""]
        )
        block += [f"  {comment}" for comment in leading_comments if comment]
        block.append(f"  {'' if zone.name else '- '}{_format_zone(zone)}  {trailing_comment}".rstrip())
    return block + [f"  {comment}" for comment in comments[first_line:] if comment]


def _get_comment(line: str) -> str:
    return "".join(line.partition("#")[1:])


def _get_entries(node: Node) -> dict[str, tuple[Node, Node]]:
    return {key.value: (key, value) for key, value in node.value} if isinstance(node, MappingNode) else {}


def _find_camera(cameras: Node, name: str) -> tuple[Node, Node]:
    if isinstance(cameras, SequenceNode):
        return {_get_entries(item)["name"][1].value: (item, item) for item in cameras.value}[name]
    return _get_entries(cameras)[name]


def _get_end_mark(node: Node) -> Any:
    """A block collection's own end mark lies after the comments that follow it, so use that of its last value."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark
    return _get_end_mark(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _split_settings(text: str, camera: str, setting: ZoneSetting) -> tuple[dict[str, Any], list[SiteZone]]:
    """Return all settings except the camera's `setting`, and the zones of that one."""
    values = parse_yaml(text, "site.yaml")
    cameras = values["cameras"]
    cameras = {item["name"]: item for item in cameras} if isinstance(cameras, list) else cameras
    values["cameras"] = {
        name: dict(item) if isinstance(item, dict) else {"url": item} for name, item in cameras.items()
    }
    zones = values["cameras"][camera].pop(setting, None) or []
    entries = zones.items() if isinstance(zones, dict) else [("", corners) for corners in to_zone_list(zones)]
    return values, [SiteZone(name, parse_zone(corners)) for name, corners in entries]
