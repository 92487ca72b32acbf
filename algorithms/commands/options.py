"""Options that several commands take."""

from __future__ import annotations

from typing import Any


def settings_of(settings: list[str] | None) -> dict[str, Any]:
    """The value that each --set gives its key."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    from netsim import InputError

    keys = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        try:
            keys[key.strip()] = YAML(typ="safe").load(value)
        except YAMLError:
            keys[key.strip()] = value  # as in separator=,
    return keys
