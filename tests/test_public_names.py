"""A name on these lists is promised for good. Add to them deliberately, and take nothing off."""

import ast
from pathlib import Path

import pytest

import algorithms
import netsim
import netsim.protocols
import netsim.testing

PROMISED = {
    netsim: """
        Adapted Algorithm Arrays Attack Chart Config Count Data DataSource Duration Forgery Heard
        InputError LinkModel Mean Message Outcome Overheard Packet Plugin Result RunError
        ScenarioPath Setting Site SiteFailed Size Snapshot Stalled SweepResult Table TableFormat
        Task Topology atomically fit_in_memory inert kernel load load_sweep load_task printable
        public_part require run simulate sweep write_report
    """,
    netsim.protocols: """
        Average CatchUp Channel Codec Consensus Encoded ErrorFeedback Float16 Float32 Guarantee
        PrivateSum Quantized Reliable SecureSum TopK Traffic Tree Walk Weighted channel chebyshev
        gossip iterate median namespace nearest_neighbor_mixing network_max push_sum trimmed_mean
        weighted_mean
    """,
    netsim.testing: """
        Counterexample Network assert_deterministic network replay search_faults
    """,
    algorithms: """
        Bounds Codes DictionaryLearner DistributedDictionaryClassifier DistributedDictionaryLearning
        Format Model Parameters Recording Samples Scale Sums Supervised
    """,
}


@pytest.mark.parametrize("module", PROMISED, ids=lambda module: module.__name__)
def test_exports_are_the_promised_names(module):
    assert sorted(module.__all__) == PROMISED[module].split()
    assert all(getattr(module, name) for name in module.__all__)


def test_no_module_imports_a_private_name():
    """Ruff looks for private attributes, and import-linter for private modules."""
    files = [path for top in (netsim, algorithms) for path in Path(*top.__path__).rglob("*.py")]
    private = [
        f"{path}: {alias.name}"
        for path in files
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name.startswith("_")
    ]
    assert files
    assert not private
