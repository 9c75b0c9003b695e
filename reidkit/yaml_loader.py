"""A YAML loader for files that users write: bounded in depth and size, with every scalar but null left as text."""

import math
from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.resolver import VersionedResolver

from reidkit.errors import UsageError

MAX_DEPTH, MAX_VALUE_COUNT = 30, 100_000


class _TextResolver(VersionedResolver):
    """Leaves the conversion of values to pydantic, so that a camera named `true` or `010` keeps its name."""

    def add_version_implicit_resolver(self, version: Any, tag: Any, regexp: Any, first: Any) -> None:
        if tag.endswith((":null", ":merge")):
            super().add_version_implicit_resolver(version, tag, regexp, first)


class _BoundedComposer(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._node_depth = 0
        self._value_counts: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Node:
        """Count each node's values with its aliases expanded, since that is the cost of reading it."""
        mark, is_alias = self.parser.peek_event().start_mark, self.parser.check_event(AliasEvent)
        self._node_depth += 1
        if self._node_depth > MAX_DEPTH:
            raise MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} levels deep", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._node_depth -= 1
        if not is_alias:
            children = chain(*node.value) if isinstance(node, MappingNode) else node.value
            children = () if isinstance(node, ScalarNode) else children
            self._value_counts[id(node)] = 1 + sum(self._value_counts[id(child)] for child in children)
            if isinstance(node, MappingNode):
                _check_keys(node)
        if self._value_counts.get(id(node), math.inf) > MAX_VALUE_COUNT:  # a node that contains itself has no count yet
            problem = f"holds over {MAX_VALUE_COUNT:,} values once its aliases are expanded"
            raise MarkedYAMLError(problem=problem, problem_mark=mark)
        return node


def _check_keys(node: MappingNode) -> None:
    """ruamel.yaml's own error for a duplicate key quotes both values, which may hold passwords."""
    names = set()
    for key, _ in node.value:
        if not isinstance(key, ScalarNode):
            raise MarkedYAMLError(problem="a key must be a single value", problem_mark=key.start_mark)
        if key.value in names:
            raise MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
        names.add(key.value)


def _get_whitespace_hint(text: str | bytes) -> str:
    """Text that is pasted from a web page often has no-break spaces, which look like spaces."""
    lines = (text if isinstance(text, str) else text.decode(errors="replace")).splitlines()
    line_numbers = (number for number, line in enumerate(lines, 1) if "\N{NO-BREAK SPACE}" in line)
    return next((f"; replace the no-break space (U+00A0) in line {number}" for number in line_numbers), "")


def load_yaml(text: str | bytes, origin: str) -> Any:
    """An error names `origin` and the line number, and never quotes the line, which may hold a password."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Composer = _TextResolver, _BoundedComposer
    yaml.composer.warn_double_anchors = False  # the warning quotes both lines
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{origin}{line}: {error.problem}{_get_whitespace_hint(text)}") from None
    except YAMLError:
        raise UsageError(f"{origin}: not UTF-8 text; save it as UTF-8") from None
    except (AssertionError, LookupError, ValueError):
        raise UsageError(f"{origin}: has an invalid tag, directive or escape; quote the value with ''") from None
