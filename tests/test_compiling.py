"""Compiled code is kept between runs, and never outlives what it was made from."""

import importlib
import sys

import pytest

OUTER = """
from netsim import kernel
from kept_constants import OFFSET
from kept_inner import scaled

@kernel
def answer(x):
    return scaled(x) + OFFSET
"""
INNER = "from netsim import kernel\n@kernel\ndef scaled(x):\n    return {} * x\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kept_outer.py").write_text(OUTER)

    def load(factor, offset):
        (tmp_path / "kept_inner.py").write_text(INNER.format(factor))
        (tmp_path / "kept_constants.py").write_text(f"OFFSET = {offset}")
        for name in ("kept_outer", "kept_inner", "kept_constants"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("kept_outer").answer

    return load


def test_a_kernel_is_kept_until_something_that_it_uses_changes(load):
    assert load(2, 1)(10) == 21
    again = load(2, 1)
    assert again(10) == 21
    assert again.stats.cache_hits
    assert load(3, 1)(10) == 31
    assert load(3, 5)(10) == 35


def test_a_kernel_runs_with_nowhere_to_keep_it(load, monkeypatch, tmp_path):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert load(2, 1)(10) == 21
    assert not list(tmp_path.rglob("*.nb?"))


def test_what_was_kept_for_a_class_that_is_gone_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("Before", "After"):
        (tmp_path / "kept_pair.py").write_text(
            "from typing import NamedTuple\nfrom netsim import kernel\n"
            f"class {name}(NamedTuple):\n    a: int\n@kernel\ndef first(x):\n    return x.a\n"
        )
        sys.modules.pop("kept_pair", None)
        module = importlib.import_module("kept_pair")
        assert module.first(getattr(module, name)(3)) == 3
