import textwrap

import numpy as np
import pytest

import netsim
from netsim.experiment.source import Source, read_yaml, write_yaml

GOOD = """\
topology: {kind: ring, sites: 4}
data: {kind: synthetic, dim: 6, atoms: 8, samples_per_site: 30}
algorithm:
  kind: cloud_ksvd
  atoms: 8
  iterations: 2
  power_iterations: 2
"""


@pytest.fixture
def run(tmp_path):
    def write_and_run(text, **options):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return netsim.run(tmp_path / "s.yaml", **options)

    return write_and_run


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("  sparsty: 2", r"s.yaml:8: algorithm.sparsty: unknown key; did you mean 'sparsity'"),
        ("  atoms: 9", r"s.yaml:8: atoms: this key is already on line 5"),
        ("  sparsity: 7", r"s.yaml:8: algorithm.sparsity: 7 is more than 8 atoms in 6 dimensions"),
        ("  sparsity: true", r"s.yaml:8: algorithm.sparsity: expected a number"),
        ("  consensus: {kind: tre}", r"s.yaml:8: algorithm.consensus.kind: .*did you mean 'tree'"),
        ("links:\n  loss: 1.5", r"s.yaml:9: links.loss: .*less than or equal to 1, not 1.5"),
        ("links: {loss: .nan}", r"s.yaml:8: links.loss: "),
        ("links: {latency: 10 msec}", r"s.yaml:8: links.latency: unknown unit .*'ms'"),
        ("links: {bandwidth: 10ms}", r"s.yaml:8: links.bandwidth: unknown unit"),
        ("links: {jitter: 20ms}", r"s.yaml:8: links.jitter: should be at most the latency"),
        ("faults:\n- {kind: crash, sites: [9]}", r"s.yaml:9: faults.0.*there is no site 9"),
        ("baselines: [central]", r"s.yaml:8: baselines.0: .*'centralized', 'local'"),
        ("engine:\xa0auto\nseed: 2", r"not valid YAML.* Line 8 has a no-break space"),
        ("links: [1,", r"s.yaml:\d: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", r"s.yaml:8: not valid YAML"),
    ],
)
def test_a_mistake_gets_file_line_key_and_a_way_out(run, more, message):
    with pytest.raises(netsim.InputError, match=message):
        run(GOOD + more + "\n")


def test_input_past_a_limit_is_refused_with_the_figure(run):
    bomb = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
    for text, message in [
        (bomb, "past the limit of 500,000"),
        ("a: " + "[" * 40 + "]" * 40, "limit of 32 levels"),
        ("a: &a [*a]", "limit of 32 levels"),
        ("#" * 2_000_001, "limit of 2,000,000 bytes"),
        (GOOD.replace("sites: 4", "sites: 1000001"), "1,000,001 sites is past the limit"),
        (GOOD.replace("ring, sites: 4", "complete, sites: 5000"), "links is past the limit"),
        (GOOD.replace("site: 30", "site: 10000000000"), r"would need about [\d,.]+ GB"),
        (GOOD.replace("  atoms: 8", "  atoms: 10000000"), r"would need about [\d,.]+ GB"),
    ]:
        with pytest.raises(netsim.InputError, match=message):
            run(text)


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        textwrap.indent(GOOD, "  ").encode(),
        f"---\n{GOOD}\n\n# the end".encode(),
    ],
)
def test_a_file_as_editors_save_it_gives_the_same_result(run, saved):
    assert run(saved).metrics == run(GOOD).metrics


def test_units_and_numbers_as_people_write_them(run):
    links = run(GOOD + "links: {latency: 1e-3, jitter: 500 us, loss: 5%}").scenario["links"]
    assert (links["latency"], links["jitter"], links["loss"]) == ("1ms", "500us", 0.05)


def test_swapping_the_kind_sheds_the_keys_of_the_old_one(run):
    assert run(GOOD, set={"algorithm.kind": "lean_ksvd"}).algorithm == "lean_ksvd"
    with pytest.raises(netsim.InputError, match=r"as changed: algorithm\.rounds: unknown key"):
        run(GOOD, set={"algorithm.kind": "lean_ksvd", "algorithm.rounds": 3})


def test_links_leave_the_graph_data_and_start_as_they_were(run):
    random = GOOD.replace("ring, sites: 4", "erdos_renyi, sites: 8")
    clean, lossy = run(random), run(random, set={"links.loss": 0.3})
    assert (clean.links["receiver"], clean.baselines) == (lossy.links["receiver"], lossy.baselines)
    assert clean.averaging_bias is None
    assert lossy.averaging_bias.bias > 0.01


def test_a_budget_keeps_the_last_recorded_values(run):
    whole = run(GOOD, set={"algorithm.iterations": 4})
    cut = run(GOOD, set={"algorithm.iterations": 4, "stop.virtual_time": "4s"})
    assert (cut.status, cut.curve["step"]) == ("budget", [0, 1])
    assert cut.curve["error"] == whole.curve["error"][:2]
    assert cut.curve["messages"] == [8 * 2 * 10 * 8, cut.messages.sent]  # with the unfinished one


def test_raw_data_is_costed_along_shortest_paths_to_the_best_site(run):
    raw = run(GOOD.replace("ring, sites: 4", "path, sites: 5")).raw_data
    assert (raw.site, raw.moved_bytes) == ("2", (2 + 1 + 0 + 1 + 2) * 30 * 6 * 8)


@pytest.mark.usefixtures("rough_figures")
def test_the_stored_scenario_repeats_the_run_and_the_result_loads_whole(run, tmp_path):
    more = "links: {preset: wifi}\nfaults: [{kind: crash, count: 1, at: {iteration: 0}}]"
    first = run(GOOD + more, out=tmp_path / "out")
    again, loaded = netsim.run(tmp_path / "out/scenario.yaml"), netsim.load(tmp_path / "out")
    assert (again.metrics, again.messages) == (first.metrics, first.messages)
    assert loaded.model_dump() == first.model_dump()
    np.testing.assert_array_equal(loaded.arrays["dictionaries"], first.arrays["dictionaries"])
    with pytest.raises(netsim.InputError, match="already holds"):
        run(GOOD, out=tmp_path / "out")


def test_every_shipped_scenario_is_valid(scenarios):
    paths = sorted(scenarios.rglob("*.yaml"))
    assert len([Source.of(path).parse() for path in paths]) > 15


def test_a_stored_scenario_reads_back_wherever_a_name_with_spaces_falls():
    for length in range(120):
        values = {"path": {"a": "x" * length, "st olav 2": "y z"}}
        assert read_yaml(write_yaml(values), "stored")[0] == values
