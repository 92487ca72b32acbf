"""The manual's reference is generated from the code, so the code must say it all."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import jinja2
import pytest
from pydantic import BaseModel

from netsim.cli import reference
from netsim.experiment.result import Result
from netsim.experiment.scenario import Scenario

ROOT = Path(__file__).parents[1]
pytest.importorskip("griffe")


@pytest.fixture(scope="module")
def hooks():
    return runpy.run_path(str(ROOT / "docs/reference/generate.py"))


@pytest.fixture(scope="module")
def pages(hooks):
    jinja = jinja2.Environment(variable_start_string="<!-- generate:", variable_end_string="-->")
    hooks["define_env"](SimpleNamespace(macros=jinja.globals))
    found = (ROOT / "docs/reference").glob("*.md")
    return {page.stem: jinja.from_string(page.read_text("utf-8")).render() for page in found}


def undescribed(models, page):
    models = {*models, *reference.nested(*models).values()}
    missing = [model.__name__ for model in models - {Scenario} if not model.__doc__]
    return missing + [
        f"{model.__name__}.{name}"
        for model in models
        for name, info in reference.in_order(model.model_fields)
        if not (info.description and info.description in page and f"{name}` <small>" in page)
    ]


def test_every_scenario_key_is_described(pages):
    kinds = [
        kind for head in reference.families() for kind in reference.installed(head)[0].values()
    ]
    assert len(kinds) > 50
    assert not undescribed([Scenario, *reference.families(), *kinds], pages["scenario"])


def test_every_field_of_a_result_is_described(pages):
    assert not undescribed([Result], pages["results"])


def test_every_command_and_option_is_described(pages):
    assert {"run", "learn", "site"} < set(re.findall(r"^## (\w+)", pages["commands"], re.M))
    assert not re.findall(r".*\n:   (?:None)?\n", pages["commands"] + "\n")


def test_every_public_name_and_member_is_described(hooks, pages):
    shown = re.findall(r"^::: (\S+)", pages["python"], re.M)
    public = [path for module in hooks["PUBLIC"] for path in hooks["exported"](module)]
    assert {hooks["definition"](path).path for path in public} <= set(shown)
    missing = []
    for defined in map(hooks["definition"], shown):
        if not defined.docstring:
            missing.append(defined.path)
            continue
        model = hooks["value_of"](defined)
        keys = model.model_fields if BaseModel in getattr(model, "__mro__", ()) else {}
        for name, member in hooks["members"](defined).items():
            listed = re.search(
                rf"^ *(\w+, )*{name}\b(, \w+)*( ?:|$)", defined.docstring.value, re.M
            )
            if not (member.docstring or listed or name in keys):
                missing.append(f"{defined.path}.{name}")
    assert not missing, " ".join(missing)
