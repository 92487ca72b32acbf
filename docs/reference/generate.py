"""Zensical macros that write the reference from the code, and make the README the front page.

In a page, `<!-- generate: keys("links") -->` stands for the paragraphs that this call yields.
"""

import functools
import importlib
import inspect
from pathlib import Path

import griffe
import typer

from algorithms.tasks.meanings import MEANINGS
from netsim import Result
from netsim.cli import app, reference
from netsim.experiment.scenario import Scenario
from netsim.report.glossary import TERMS

ROOT = Path(__file__).parents[2]
PUBLIC = ("netsim", "netsim.protocols", "netsim.testing", "algorithms")
MACHINERY = {"Layer", "Plugin", "Port"}  # what public classes have from these is not for users
# These members are for netsim's own use, though their names don't say so.
INTERNAL = {
    "Channel": "port",
    "Reliable": "expect idle_if_alone on_change on_message probe wait",
    "Site": "port",
    "SweepResult": "contents",
    "Displayed": "views",
    "Recording": "arranged_axes files notes other_files",
    "Table": "array decimal grouping_marks lines sheet thousands vectors",
    "Topology": "in_starts incoming stages starts",
    "Prior": "first_to_bring used",
    "Trace": "dropped_on_arrival event events held_up ids message messages span spans window",
    "Traffic": "calls in_rounds",
    "MaskedTree": "attempts present",
    "PrivateSum": "attempts",
    "_InRounds": "rounds_for",
}


def define_env(env):
    for paragraphs in (included, commands, keys, result, metrics, terms, python):
        env.macros[paragraphs.__name__] = functools.partial(_joined, paragraphs)


def _joined(paragraphs, *arguments):
    return "\n\n".join(paragraphs(*arguments))


def included(name):
    """A file from the top of the repository, with its links as the manual needs them."""
    text = (ROOT / name).read_text(encoding="utf-8")
    yield text.replace("](docs/", "](").replace("](CHANGELOG.md", "](upgrading.md")


def entry(term, meaning, note=""):
    return f"`{term}` <small>{note}</small>\n:   {meaning}"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [it for it in command.params if it.param_type_name == "argument"]
        usage = " ".join(["netsim", name, *(it.metavar for it in arguments)])
        yield f"## {name}\n\n```text\n{usage}\n```\n\n{inspect.cleandoc(command.help)}"
        for it in command.params:
            term = it.metavar if it in arguments else it.get_help_record(typer.Context(command))[0]
            note = "required" if it.required else f"default {it.default}" if it.default else ""
            yield entry(term, it.help, note)


def fields(model, without=(), block=""):
    """With `block`, keys are spelled in full, as `--set` takes them and readers search for them."""
    for name, info in reference.in_order(model.model_fields):
        if name not in without:
            default = reference.default_of(info)
            note = "required" if info.is_required() else default and f"default `{default}`"
            yield entry(f"{block}.{name}".lstrip("."), reference.meaning_of(info), note)


def section(heading, block, model, without=()):
    yield f"{heading}\n\n{reference.prose(model)}"
    yield from fields(model, without, "faults.N" if block == "faults" else block)


def keys(*names):
    """The top level of a scenario; or else some of its blocks, or families of kinds."""
    if not names:
        yield from fields(Scenario)
    heads = {key: head for head, key in reference.families().items()}
    for key in names:
        model = heads.get(key) or reference.BLOCKS[key]
        yield from section(f"## {key}", key, model)
        members = reference.installed(model)[0] if key in heads else {}
        for kind, member in members.items():
            own = member.model_fields
            shared = [n for n, it in model.model_fields.items() if repr(own[n]) == repr(it)]
            yield from section(f"### {kind}", key, member, shared)
        for name, block in reference.nested(model, *members.values()).items():
            inherited = block.__base__.model_fields if issubclass(model, block.__base__) else ()
            yield from section(f"### {key}.{name}", f"{key}.{name}", block, inherited)


def result():
    def described(model):
        for name, info in (model.model_fields | model.model_computed_fields).items():
            yield entry(name, info.description)

    yield from described(Result)
    for name, part in reference.nested(Result).items():
        yield f"### {name}\n\n{reference.prose(part)}"
        yield from described(part)


def metrics():
    return [entry(name, meaning) for name, meaning in MEANINGS.items()]


def terms():
    return [f"**{term}**\n:   {meaning}" for term, meaning in TERMS.items()]


@functools.cache
def _source():
    loader = griffe.GriffeLoader(search_paths=[ROOT])
    for package in ("netsim", "algorithms"):
        loader.load(package)
    return loader.modules_collection


def definition(path):
    """Where a name is defined, as griffe reads it."""
    module, _, name = path.rpartition(".")
    found = _source()[path]
    if found.is_module:  # a function may be named like the module that holds it
        found = _source()[getattr(importlib.import_module(module), name).__module__][name]
    return found.final_target if found.is_alias else found


def value_of(defined):
    return getattr(importlib.import_module(defined.module.path), defined.name)


def exported(module):
    names = sorted(importlib.import_module(module).__all__, key=str.lower)
    return [f"{module}.{name}" for name in names]


def members(defined):
    """A class's members for users, less those that it has from another class of the reference."""
    if not defined.is_class:
        return {}
    shown = {definition(path).name for module in PUBLIC for path in exported(module)} - {"Channel"}
    found, elsewhere = {}, {"model_config"}
    for owner in (*reversed(defined.mro()), defined):
        if owner.name in MACHINERY or (owner is not defined and owner.name in shown):
            elsewhere |= owner.members.keys()
        else:
            internal = INTERNAL.get(owner.name, "").split()
            found |= {n: it for n, it in owner.members.items() if n not in internal}
    return {
        name: it
        for name, it in found.items()
        if not name.startswith("_") and (it.docstring or name not in elsewhere)
    }


def python(*names):
    """Each public name of a module, or else the classes that are named."""
    for path in exported(*names) if names[0] in PUBLIC else names:
        defined = definition(path)
        documented = [name for name, it in members(defined).items() if it.docstring]
        options = f"members: {documented or 'false, inherited_members: false'}"
        if defined.is_attribute or names[0] not in PUBLIC:  # which users don't construct
            options += ", merge_init_into_class: false, show_attribute_values: false"
        yield f"::: {defined.path}\n    options: {{{options}}}"
        model = value_of(defined)
        if isinstance(model, type) and hasattr(model, "model_fields") and model is not Result:
            yield from fields(model)
