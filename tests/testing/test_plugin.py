import ast
import subprocess
import sys
from pathlib import Path

import netsim.testing

ROOT = Path(__file__).parents[2]


def test_the_fixture_needs_no_configuration_and_unused_costs_nothing(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_nothing_heavy_is_loaded():
            assert not {"numpy", "networkx", "pydantic"} & sys.modules.keys()

        def test_the_fixture(network):
            import networkx as nx

            network.start(lambda site: site.exchange(site.id), nx.path_graph(2))
            assert network.finish().values == {0: {1: 1}, 1: {0: 0}}
        """
    )
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "netsim"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


def test_every_public_name_resolves():
    assert all(getattr(netsim.testing, name) for name in netsim.testing.__all__)


def test_compiled_functions_hold_no_assert():
    """pytest rewrites the asserts of a plug-in's packages into code that numba can't compile."""
    compiled = [
        function
        for path in [*ROOT.glob("netsim/**/*.py"), *ROOT.glob("algorithms/**/*.py")]
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(function, ast.FunctionDef)
        and any(ast.unparse(d).startswith(("kernel", "inner")) for d in function.decorator_list)
    ]
    assert compiled
    assert not [f.name for f in compiled if any(isinstance(n, ast.Assert) for n in ast.walk(f))]
