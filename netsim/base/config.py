"""Settings blocks: strict pydantic models whose errors name the key and the way out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self, get_origin

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from netsim.base.errors import InputError, suggest

Block = Mapping[str, Any]  # of a scenario, as plain values
FOLDER: ContextVar[Path] = ContextVar("folder", default=Path())


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    """Resolve the paths and plug-in files of settings parsed in this block against `folder`."""
    token = FOLDER.set(folder)
    try:
        yield
    finally:
        FOLDER.reset(token)


def _absolute(path: Path) -> Path:
    return (FOLDER.get() / path.expanduser()).resolve()


ScenarioPath = Annotated[Path, AfterValidator(_absolute)]
"""The type of a key that takes a path relative to the scenario. The field holds the full path."""


class Config(BaseModel):
    """An immutable block of settings that refuses keys it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _validate_known_keys(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        for name in block:
            if name not in cls.model_fields:
                raise InputError(f"unknown key; {suggest(name, cls.model_fields)}", name)
        return {
            name: _nothing(cls.model_fields[name].annotation) if value is None else _plain(value)
            for name, value in block.items()
        }

    @model_validator(mode="wrap")
    @classmethod
    def _validate_numbers(cls, block: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(block)
        if isinstance(block, dict):
            _refuse_truth_as_number(_plain(block), vars(settings))
        return settings

    @classmethod
    def parse(cls, block: Any) -> Self:
        """Validate `block`, raising its first mistake as an `InputError`."""
        try:
            return cls.model_validate(block)
        except ValidationError as error:
            raise mistakes(error)[0] from None


def with_preset(block: Any, presets: Mapping[str, Block]) -> Any:
    """The block with its `preset`'s keys beneath its own. A bare name stands for that preset."""
    block = {"preset": block} if isinstance(block, str) else block
    if not isinstance(block, dict) or not isinstance(preset := block.get("preset"), str):
        return block
    if preset not in presets:
        raise InputError(f"unknown preset {preset!r}; {suggest(preset, presets)}", "preset")
    return {**presets[preset], **block}


def _plain(value: Any) -> Any:
    """With Python's numbers in place of numpy's, which can't be stored as YAML or JSON."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _nothing(annotation: Any) -> Any:
    """What a key with nothing after it holds: an empty list or block, where it takes one."""
    kind = get_origin(annotation) or annotation
    if kind in (tuple, list):
        return []
    return {} if isinstance(kind, type) and issubclass(kind, dict | Config) else None


def _refuse_truth_as_number(given: Any, taken: Any, *key: str | int) -> None:
    """pydantic takes true for 1, so that `loss: true` would lose every message."""
    if isinstance(given, bool) and isinstance(taken, tuple) and taken:  # short for a list
        taken = taken[0]
    if isinstance(given, bool) and type(taken) in (int, float):
        raise InputError(f"expected a number, not {str(given).lower()}", *key)
    if isinstance(given, dict) and isinstance(taken, dict):
        for name, value in given.items():
            _refuse_truth_as_number(value, taken.get(name), *key, name)
    elif isinstance(given, list | tuple) and isinstance(taken, list | tuple):
        for place, pair in enumerate(zip(given, taken, strict=False)):
            _refuse_truth_as_number(*pair, *key, place)


def mistakes(error: ValidationError) -> list[InputError]:
    """Pydantic's findings in our words."""
    found = []
    for item in error.errors():
        cause = item.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            found.append(cause.under(*item["loc"]))
        elif cause is not None:
            found.append(InputError(str(cause), *item["loc"]))
        elif item["type"] == "missing":
            found.append(InputError("this key is required", *item["loc"]))
        elif item["input"] is None and item["loc"]:
            found.append(InputError("this has no value; give it one, or take it out", *item["loc"]))
        else:
            rule = item["msg"].removeprefix("Input ")
            if item["type"] == "model_type":
                rule = "should be a block of keys and values"
            if item["type"] == "tuple_type":
                rule = "should be a list"
            found.append(InputError(f"{rule}, not {item['input']!r:.60}", *item["loc"]))
    return found
