import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("ci"):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    """Real sites honour a proxy, and no test may reach one that it did not start."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def scenarios():
    return Path(__file__).parents[1] / "scenarios"


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mnist/ and topologies/."""
    if not os.environ.get("NETSIM_DATA"):
        pytest.skip("set NETSIM_DATA to a folder with mnist/ and topologies/")
    return Path(os.environ["NETSIM_DATA"])


@pytest.fixture
def rough_figures(monkeypatch):
    """For tests of other things. Each figure is drawn once, as a small PNG, and not four times."""
    from netsim.report import charts

    def leave_empty(figure, target, **_):
        if isinstance(target, Path):
            target.touch()

    monkeypatch.setitem(charts.RC, "figure.dpi", 50)
    monkeypatch.setattr(charts.Figure, "savefig", leave_empty)
    monkeypatch.setattr(charts, "for_phone", lambda *_: None)


@pytest.fixture
def cli(tmp_path):
    """Runs `python -m netsim ...` in the test's own folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "netsim", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run
