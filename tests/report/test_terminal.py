import pytest

import netsim
from netsim.report.console import show
from netsim.report.run import summary
from netsim.report.run.terminal import print_result


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(result):
        print_result(result)
        return capsys.readouterr().out

    return printed


def words(text):
    return " ".join(text.split())


def test_counts_and_costs_are_those_of_the_star(run, printed):
    text = words(printed(run()))
    assert "It sent 1.3 kB in 36 messages, and took 600 ms of virtual time." in text
    assert "Accuracy Average centralized local" in text
    assert "1.000 2.250" in text  # 1 + the variance of 0, 1, 2 and 3
    assert "main 36 36 0 288 B 1.3 kB" in text
    assert "each carried 216 B in 6 messages" in text
    # Three leaves send 800 bytes each, one hop.
    assert "Sending all 3.2 kB to site 0, the best placed, would move 2.4 kB" in text
    assert "payload was 12% of the first" in text
    assert "90% computing, 10% waiting" in text
    assert "Engine 100% of messages fused." in text
    assert "Detector Idealised" in text


def test_names_stay_text(hostile, names, printed):
    for site, name in enumerate(names):
        raw = hostile.raw_data.model_copy(update={"site": hostile.sites["id"][site]})
        assert f"to site {name}, the best" in words(
            printed(hostile.model_copy(update={"raw_data": raw}))
        )
    text = printed(hostile)
    assert "[bold]<script>" in text
    assert "\x1b" not in text


def test_drops_are_given_by_cause_and_files_by_name(hostile, printed):
    text = printed(hostile)
    for cause, count in hostile.drops.items():
        assert f"{count} by {cause}" in words(text)
    assert set(hostile.drops) == {"partition", "crash"}
    assert "partition of link <b>x</b> <-> $a_$; crash of site =1+1. 3 of 4" in words(text)
    assert f"Files in {hostile.folder}:\n  report.html  figures/  result.json" in text


def test_a_stored_run_reads_the_same(hostile, printed):
    assert printed(netsim.load(hostile.folder)) == printed(hostile)


def test_billions_of_messages_fit_80_columns_unbroken(run, printed):
    result = run()
    counts = type(result.messages)(15_000_000_000, 10_500_000_000, 4_500_000_000, 0, 0, 0, 1)
    phase = result.phases["main"].model_copy(update={"messages": counts})
    result.messages, result.phases = counts, {"a_phase_with_a_very_long_name": phase, "b": phase}
    text = printed(result)
    assert max(map(len, text.splitlines())) <= 80
    assert words(text).count("15,000,000,000 10,500,000,000 4,500,000,000 288 B 1.3 kB") == 3
    assert " \n" not in text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"stop.virtual_time": "250ms"}, "stopped at its budget; its last iteration was 1."),
        (
            {"faults": [{"kind": "crash", "fraction": 1}]},
            "because every site crashed. There are no",
        ),
        ({"algorithm.trouble": "raise"}, "The run failed"),
        ({"algorithm.trouble": "nan"}, "Average diverged: its error is not finite."),
        ({"links.deadline": "1s"}, "Detector Deadlines"),
        ({"topology": {"kind": "complete", "sites": 1}}, "It sent nothing"),
    ],
)
def test_it_says_how_the_run_went(run, printed, changes, expected):
    assert expected in words(printed(run(changes)))


def test_bias_and_prior_knowledge_are_shown(run, printed):
    result = run().model_dump()
    result |= {"averaging_bias": {"rounds": 9, "bias": 0.023}, "prior_knowledge": ["diameter"]}
    text = words(printed(netsim.Result(**result)))
    assert "9 rounds of plain averaging shift the mean by 2.3%" in text
    assert "Number of sites, diameter." in text


def test_on_a_cluster_time_is_real_and_evaluation_is_apart(run, printed):
    result = run().model_copy(update={"backend": "dask", "evaluation_bytes": 5_000_000})
    text = words(printed(result))
    assert "1.3 kB in 36 messages, and took 600 ms of real time" in text
    assert "Evaluation 5 MB more" in text
    assert "virtual" not in text


def test_one_seed_gives_values_and_claims_no_lead(hostile):
    scores = {"metrics": {"error": 0.098}, "baselines": {"centralized": {"error": 0.1056}}}
    assert summary.answer(hostile.model_copy(update=scores)).startswith(
        "Average reached error 0.09800 at 3 of the 4 sites on this one seed, "
        "against 0.1056 centralized. It sent"
    )


def test_the_headline_names_the_faults_and_a_calm_one_does_not(hostile, run):
    lost = f"{hostile.messages.dropped / hostile.messages.sent:.1%}"
    assert summary.answer(hostile).endswith(
        "It met 2 faults: partition of link <b>x</b> <-> $a_$; crash of site =1+1. "
        f"The network dropped {lost} of messages."
    )
    assert summary.answer(run()).endswith("of virtual time.")


@pytest.mark.parametrize("words", ["row 2", "column 12", "5 ms"])
def test_a_line_does_not_break_between_a_number_and_what_it_counts(words, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    show(f"{'x' * (21 - len(words) - 1)} {words}")
    assert capsys.readouterr().out.splitlines()[1] == words
