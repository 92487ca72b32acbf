"""A format that another package adds."""

import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from algorithms.data import formats
from netsim import InputError
from netsim.cli import app

MODULE = """
import numpy as np
from algorithms import Format, Recording, Scale

class Leads(Format):
    name, suffixes, holds = "three leads", (".leads", ".edf"), "signals"
    keeps = Format.keeps | {"scale", "sample rate"}

    def read(self, path, keys):
        values = np.fromfile(path, "<i2").reshape(-1, 3)
        return Recording(path, values, ("time", "channel"), Scale.of(0, 200), rate=360)

    def write(self, recording, path):
        recording.values.astype("<i2").tofile(path)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(target):
        (tmp_path / "leads.py").write_text(MODULE)
        (info := tmp_path / "leads-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: leads\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[netsim.formats]\nleads = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)
        formats._import_all.cache_clear()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(formats, "_DEFINED", list(formats.every_format()))
    yield install
    sys.modules.pop("leads", None)
    formats._import_all.cache_clear()


def apply(line):
    words = f"apply cosine {line} --task denoise --set window=16".split()
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_its_files_are_restored_in_their_own_units_and_it_can_take_a_suffix_over(install):
    install("leads:Leads")
    clean = 200 * np.sin(np.arange(600)[:, None] / [9, 11, 13])
    np.random.default_rng(1).normal(clean, 20).astype("<i2").tofile("x.leads")
    apply("x.leads --noise 0.1 --out out.edf")
    assert np.std(np.fromfile("out.edf", "<i2") - clean.ravel()) < 14
    Path("odd.leads").write_bytes(bytes(8))
    with pytest.raises(InputError, match=r"can't read odd\.leads as three leads: cannot reshape"):
        apply("odd.leads --out out.leads")


def test_one_that_cannot_be_loaded_is_named(install):
    install("absent:Leads")
    with pytest.raises(InputError, match="leads can't be loaded from absent:Leads: No module"):
        apply("x.leads --out out.leads")
