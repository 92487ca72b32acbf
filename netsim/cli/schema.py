"""The JSON Schema of scenarios, with every installed kind of every block."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from netsim.base.config import Config
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.cli.reference import installed
from netsim.experiment.scenario import Scenario

OWN_CLASS = {"type": "string", "pattern": ":", "description": "Your own class, as module:Name."}


def scenario_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_WithKinds)
    return {"$schema": _WithKinds.schema_dialect, **schema, "title": "netsim scenario"}


class _WithKinds(GenerateJsonSchema):
    """Pydantic sees only the head of a family, since a block's `kind` picks its class later."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._families: dict[type[Plugin], JsonSchemaValue] = {}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        model = schema["cls"]
        if issubclass(model, Plugin) and "family" in vars(model):
            if model not in self._families:
                self._families[model] = {}  # a member may hold a block of its own family
                self._families[model] = self._family(model)
            return self._families[model]
        block = super().model_schema(schema)
        if issubclass(model, Config) and not issubclass(model, Plugin):
            kinds = block["properties"].get("kind", {}).get("enum", ())
            if short := [kind for kind in kinds if _accepts(model, kind)]:
                return {"anyOf": [block, {"enum": short}]}
        return block

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def _family(self, head: type[Plugin]) -> JsonSchemaValue:
        members, cases = installed(head)[0], []
        for name, member in members.items():
            member.model_rebuild()
            chosen: dict[str, Any] = {"properties": {"kind": {"const": name}}}
            if name != head.default_kind:
                chosen["required"] = ["kind"]
            cases.append(
                {"if": chosen, "then": self.generate_inner(member.__pydantic_core_schema__)}
            )
        block = {
            "type": "object",
            "properties": {"kind": {"anyOf": [*_one_of(list(members)), OWN_CLASS]}},
            "required": [] if head.default_kind else ["kind"],
            **({"allOf": cases} if cases else {}),
        }
        short = [name for name in members if _accepts(head, name)]
        return {"anyOf": [block, *_one_of(short), OWN_CLASS]}


def _one_of(names: list[str]) -> list[JsonSchemaValue]:
    return [{"enum": names}] if names else []


def _accepts(model: type[Config], name: str) -> bool:
    """Whether the bare name is short for a whole block."""
    try:
        model.parse(name)
    except InputError:
        return False
    return True
