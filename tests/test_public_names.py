"""A name on these lists is promised for good. Add to them deliberately, and take nothing off."""

import pytest

import algorithms
import netsim
import netsim.protocols
import netsim.testing

PROMISED = {
    netsim: """
        Algorithm Chart Config Count Data DataSource Duration InputError LinkModel Mean Message
        Outcome Packet Result RunError ScenarioPath Setting Site SiteFailed Snapshot Stalled
        SweepResult Table TableFormat Task Topology fit_in_memory load load_sweep require run
        simulate sweep
    """,
    netsim.protocols: """
        Average CatchUp Channel Codec Consensus ErrorFeedback Float16 Float32 Quantized Reliable
        TopK Traffic Tree Weighted channel chebyshev gossip network_max push_sum
    """,
    netsim.testing: """
        Counterexample Network assert_deterministic network search_faults
    """,
    algorithms: "DistributedDictionaryLearning",
}


@pytest.mark.parametrize("module", PROMISED, ids=lambda module: module.__name__)
def test_exports_are_the_promised_names(module):
    assert sorted(module.__all__) == PROMISED[module].split()
    assert all(getattr(module, name) for name in module.__all__)
