"""A scenario as its user wrote it, which is what an error has to point at."""

from __future__ import annotations

import copy
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from netsim.base import limits
from netsim.base.config import Config, mistakes, relative_to
from netsim.base.errors import InputError
from netsim.base.plugins import Fields, Plugin
from netsim.experiment.scenario import Scenario

KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class Source:
    values: dict[str, Any]
    path: Path | None = None
    root: Node | None = None  # the file's tree, which knows line numbers
    changed: tuple[KeyPath, ...] = field(default=())  # keys set from outside the file

    @classmethod
    def of(cls, scenario: str | os.PathLike | Mapping[str, Any]) -> Source:
        if isinstance(scenario, Mapping):
            return cls(dict(scenario))
        path = Path(scenario)
        try:
            with path.open("rb") as file:
                text = file.read(limits.SCENARIO_BYTES + 1)
        except OSError as error:
            raise InputError(f"can't read {path}: {error.strerror}") from None
        if len(text) > limits.SCENARIO_BYTES:
            raise InputError(f"{path} is past the limit of {limits.SCENARIO_BYTES:,} bytes")
        values, root = read_yaml(text, str(path))
        if not isinstance(values, dict):
            raise InputError(f"{path}: a scenario is a block with topology, data and algorithm")
        return cls(values, path, root)

    def with_values(self, changes: Mapping[str, Any]) -> Source:
        """A copy with values set by dotted keys, such as `links.loss` or `faults.0.at`."""
        values = self.values
        for key, value in changes.items():
            try:
                values = _assigned(values, key.split("."), value)
            except (IndexError, ValueError):
                raise InputError(f"can't set {key}: that list has no such item") from None
        changed = (*self.changed, *(tuple(key.split(".")) for key in changes))
        return replace(self, values=values, changed=changed)

    def parse(self) -> Scenario:
        """Validate it. A block whose `kind` was changed sheds the keys that the new kind lacks."""
        values = self.values
        while True:
            try:
                with relative_to(self.path.parent if self.path else Path()):
                    return Scenario.model_validate(values)
            except ValidationError as error:
                found = mistakes(error)
            left_over = next((mistake for mistake in found if self._is_left_over(mistake)), None)
            if left_over is None:
                raise InputError("\n".join(map(self._placed, found[:10])))
            values = _assigned(values, left_over.key, _ABSENT)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give the file and line to errors about keys that are raised in this block."""
        try:
            yield
        except InputError as error:
            if not error.key:
                raise
            raise InputError(self._placed(error)) from error.__cause__

    def _is_left_over(self, error: InputError) -> bool:
        key = tuple(map(str, error.key))
        swapped = (*key[:-1], "kind") in self.changed
        return swapped and error.message.startswith("unknown key") and not self._was_set(key)

    def _was_set(self, key: KeyPath) -> bool:
        return any(key[: len(set_)] == set_ for set_ in self.changed)

    def _placed(self, error: InputError) -> str:
        key = tuple(map(str, error.key))
        if self.path is None:
            return str(error)
        node, line = self.root, 1
        for part in key:
            found = next((pair for pair in _children(node) if pair[0] == part), None)
            if found is None:
                break
            _, line, node = found
        else:
            if not self._was_set(key):
                return f"{self.path}:{line}: {error}"
        if any(key[: len(set_)] == set_[: len(key)] for set_ in self.changed):
            return f"{self.path}, as changed: {error}"
        return f"{self.path}:{line}: {error}"


_ABSENT = object()


def _assigned(block: Any, key: Any, value: Any) -> Any:
    if not key:
        return value
    if isinstance(block, list | tuple):
        items, place = list(block), int(key[0])
        items[place] = _assigned(items[place], key[1:], value)
        return items
    if isinstance(block, str):  # `consensus: tree` is short for its block
        block = {"kind": block} if block.isidentifier() else {}
    if isinstance(block, Plugin):
        block = Fields(block)
    elif isinstance(block, Config):
        block = {name: getattr(block, name) for name in block.model_fields_set}
    block = copy.copy(block) if isinstance(block, dict) else {}
    block[key[0]] = _assigned(block.get(key[0]), key[1:], value)
    if block[key[0]] is _ABSENT:
        del block[key[0]]
    return block


def read_yaml(text: bytes | str, name: str) -> tuple[Any, Node | None]:
    """YAML 1.2 as plain values, and as a tree of nodes."""
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None:
            return None, None
        size, _ = _measure(root, name, {}, 1)
        limits.at_most(limits.SCENARIO_VALUES, size, f"values in {name}, with aliases expanded,")
        _keep_names(root)
        return yaml.constructor.construct_document(root), root
    except RecursionError:
        raise _too_deep(name) from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"{name}:{mark.line + 1}: not valid YAML: {error.problem}"
        before, unseen, _ = (getattr(mark, "buffer", None) or "").partition("\N{NO-BREAK SPACE}")
        if unseen:
            line = before.count("\n") + 1
            problem += f". Line {line} has a no-break space, which YAML does not take for a space"
        raise InputError(problem) from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{name}: not valid YAML in UTF-8: {error}") from None


def write_yaml(values: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = sys.maxsize  # or it may break a key at a space, and fail to read that back
    yaml.dump(values, text)
    return text.getvalue()


def _keep_names(node: Node) -> None:
    """YAML takes 07 for 7 and 1_2 for 12. They stay text, which a key for a number still reads."""
    if isinstance(node, MappingNode):
        for part in itertools.chain(*node.value):
            _keep_names(part)
    elif not isinstance(node, ScalarNode):
        for item in node.value:
            _keep_names(item)
    elif re.fullmatch(r"0[\d_]+|\d+(_\d+)*_(\d\d?|\d{4,})(_\d+)*", node.value):
        node.tag = "tag:yaml.org,2002:str"


def _too_deep(name: str) -> InputError:
    return InputError(f"{name} nests deeper than the limit of {limits.SCENARIO_DEPTH} levels")


def _children(node: Node | None) -> list[tuple[str, int, Node]]:
    """The name, line and node of each item."""
    if node is None or isinstance(node, ScalarNode):
        return []
    if isinstance(node, MappingNode):
        return [(str(key.value), key.start_mark.line + 1, value) for key, value in node.value]
    return [(str(n), item.start_mark.line + 1, item) for n, item in enumerate(node.value)]


def _measure(
    node: Node, name: str, seen: dict[int, tuple[int, int]], depth: int
) -> tuple[int, int]:
    """A node's size and height with aliases expanded, without expanding them."""
    if id(node) not in seen and depth <= limits.SCENARIO_DEPTH:
        if isinstance(node, MappingNode):
            _check_keys(node, name)
        below = [_measure(child, name, seen, depth + 1) for _, _, child in _children(node)]
        seen[id(node)] = 1 + sum(s for s, _ in below), 1 + max((h for _, h in below), default=0)
    if id(node) not in seen or depth + seen[id(node)][1] - 1 > limits.SCENARIO_DEPTH:
        raise _too_deep(name)
    return seen[id(node)]


def _check_keys(block: MappingNode, name: str) -> None:
    lines: dict[str, int] = {}
    for key, _ in block.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise InputError(f"{name}:{line}: a key should be a name, not a list or a block")
        if key.value in lines:
            raise InputError(
                f"{name}:{line}: {key.value}: this key is already on line {lines[key.value]}; "
                "keep one of them"
            )
        lines[key.value] = line
