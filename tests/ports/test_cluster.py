"""What only a cluster can do."""

import os
import signal
import threading

import networkx as nx
import numpy as np
import pytest
from distributed import Client

import netsim
from netsim.cluster.placement import place
from netsim.emulator.conditions import ClusterSettings

RING = nx.cycle_graph(4)  # on two workers, half of its links are between them
FAST = {"latency": "1ms"}


def test_a_payload_that_cant_travel_fails_the_run_with_the_reason(live):
    async def program(site):
        site.broadcast(type("Odd", (), {"lock": threading.Lock()})(), size=1)
        await site.recv()

    with pytest.raises(netsim.RunError, match="cannot pickle") as failure:
        netsim.simulate(program, RING, **live)
    assert failure.value.result.status == "failed"


def test_sites_run_in_the_workers_that_they_are_placed_on(live):
    async def program(site):
        return os.getpid()

    with Client(live["scheduler"]) as client:
        pids = dict(client.run(lambda dask_worker: (dask_worker.name, os.getpid())).values())
    result = netsim.simulate(program, RING, cluster={"placement": {1: [0], 0: [1, 2, 3]}}, **live)
    assert result.values == {0: pids[1], 1: pids[0], 2: pids[0], 3: pids[0]}
    with pytest.raises(netsim.InputError, match=r"cluster\.placement\.oslo: there is no such"):
        netsim.simulate(program, RING, cluster={"placement": {"oslo": [0]}}, **live)


@pytest.fixture
def scenario(tmp_path):
    """A file for each site, whose reader notes the process that opened it."""
    (tmp_path / "noting.py").write_text(
        "import os\n"
        "from algorithms.data.files import Files\n"
        "class Noting(Files):\n"
        "    def load(self, setting):\n"
        "        data = super().load(setting)\n"
        "        data.notes = [f'{os.getpid()} read {[file.stem for file in data.files]}']\n"
        "        return data\n"
    )
    for site in RING:
        np.save(tmp_path / f"{site}.npy", np.random.default_rng(site).normal(size=(60, 6)))
    files = {site: str(tmp_path / f"{site}.npy") for site in RING}
    return {
        "topology": {"kind": "ring", "sites": 4},
        "links": {"latency": 0},
        "data": {"kind": f"{tmp_path}/noting.py:Noting", "path": files},
        "algorithm": {
            **{"kind": "cloud_ksvd", "atoms": 8, "sparsity": 2, "iterations": 3},
            **{"power_iterations": 3, "consensus": {"rounds": 4}},
        },
    }


@pytest.mark.ci
def test_cloud_ksvd_gives_the_emulators_result_from_files_that_stay_put(live, scenario):
    scenario["baselines"] = ["local"]
    expected, result = netsim.run(scenario), netsim.run(scenario, **live)
    assert np.abs(result.arrays["dictionaries"] - expected.arrays["dictionaries"]).max() < 1e-9
    assert (result.messages, result.bytes) == (expected.messages, expected.bytes)
    assert result.metrics["error"] == pytest.approx(expected.metrics["error"])
    assert result.baselines.keys() == {"local"}
    assert result.baselines["local"]["error"] == pytest.approx(expected.baselines["local"]["error"])
    assert result.curve["messages"] == expected.curve["messages"]
    assert result.evaluation_bytes > 0
    reads = dict(note.split(" read ") for note in result.warnings if " read " in note)
    assert sorted(reads.values()) == ["['0', '1']", "['2', '3']"]
    assert str(os.getpid()) not in reads


@pytest.mark.ci
def test_a_sites_own_dictionary_stays_with_its_files_unless_asked_for(live, scenario):
    default, without = (netsim.run(scenario | it, **live) for it in ({}, {"baselines": []}))
    assert default.baselines == {}
    assert default.evaluation_bytes == without.evaluation_bytes
    assert any("`baselines: [local]` allows it" in warning for warning in default.warnings)


@pytest.mark.slow
def test_sites_adapt_on_their_workers_as_in_the_emulator(live, scenario):
    scenario |= {"adapt": True, "baselines": []}
    expected, result = netsim.run(scenario), netsim.run(scenario, **live)
    assert result.sites["chosen"] == expected.sites["chosen"]
    for column in ("own_error_alone", "own_error_adapted", "others_error_adapted"):
        assert result.sites[column] == pytest.approx(expected.sites[column])
    for name in (f"adapted.{site}.dictionary" for site in RING):
        np.testing.assert_allclose(result.arrays[name], expected.arrays[name], atol=1e-6)


def test_a_worker_hosts_the_site_of_its_name_and_reads_no_other_sites_files():
    def placed(sites, workers, own_files=True, **settings):
        topology = netsim.Topology(nx.path_graph(sites))
        return place(topology, ClusterSettings.parse(settings), sorted(workers), own_files)

    sites, numbers = ["oslo", "bergen", "tromso"], list(map(str, range(12)))
    assert placed(sites, sites) == sites
    assert placed(range(12), numbers) == numbers
    assert placed(range(4), "01") == list("0011")
    assert placed(sites, ["oslo", "spare"]) == ["oslo", "spare", "spare"]
    assert placed(sites, sites[:2], own_files=False) == ["oslo", "bergen", "bergen"]
    assert placed(sites, sites[:2], placement={"oslo": sites}) == ["oslo"] * 3
    with pytest.raises(netsim.InputError, match="no worker is named tromso"):
        placed(sites, sites[:2])


@pytest.mark.ci
def test_data_is_pooled_only_when_asked(live, scenario):
    scenario["baselines"] = ["centralized"]
    with pytest.raises(netsim.InputError, match="--pool-data"):
        netsim.run(scenario, **live)
    result = netsim.run(scenario, set={"cluster.pool_data": True}, **live)
    expected = netsim.run(scenario).baselines["centralized"]
    assert result.baselines["centralized"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "blow",
    [
        pytest.param(signal.SIGKILL, marks=pytest.mark.ci),
        pytest.param(signal.SIGSTOP, marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("rough_figures")
def test_a_lost_worker_is_its_sites_crashing(scenario, two_workers, tmp_path, blow):
    (tmp_path / "doomed.py").write_text(
        "import asyncio, os\n"
        "from algorithms.review.cloud_ksvd import CloudKSVD\n"
        "class Doomed(CloudKSVD):\n"
        "    async def iterate(self, site, average, state, iteration):\n"
        "        if (site.id, iteration) == (3, 1):\n"
        f"            os.kill(os.getpid(), {int(blow)})\n"
        "        await super().iterate(site, average, state, iteration)\n"
    )
    changes = {"algorithm.kind": f"{tmp_path}/doomed.py:Doomed", "baselines": []}
    with two_workers() as cluster:
        address, doomed = cluster.scheduler_address, cluster.workers[1].pid
        out = tmp_path / "out"
        result = netsim.run(scenario, set=changes, out=out, backend="dask", scheduler=address)
        if blow == signal.SIGSTOP:
            os.kill(doomed, signal.SIGKILL)
    assert result.status == "completed"
    assert result.arrays["alive"].tolist() == [True, True, False, False]
    assert result.curve["step"][-1] == 2
    assert np.isfinite(result.metrics["error"])
    assert result.messages.balanced
    assert result.drops["crash"] > 0
    assert any("worker 1 was lost" in warning for warning in result.warnings)
    assert netsim.load(out).backend == "dask"


@pytest.mark.slow
def test_a_run_on_an_overlay_is_scored_by_the_clock_and_ends_at_its_target(live):
    class Counting(netsim.Algorithm):
        has_baselines = False

        async def run(self, site):
            for t in range(2000):
                site.record(t, error=1 / (1 + t), mean=await site.mix(site.id))

    scenario = {"topology": {"kind": "overlay", "sites": 4}, "data": "synthetic", "links": FAST}
    scenario |= {"evaluation": {"every": "500ms", "target": 0.05}, "stop": {"target": True}}
    result = netsim.run(scenario | {"algorithm": Counting()}, **live)
    assert (result.status, result.metrics["mean"]) == ("budget", 1.5)
    assert result.time_to_target_s <= result.virtual_time_s
    assert (np.diff(result.curve["time_s"]) > 0).all()
