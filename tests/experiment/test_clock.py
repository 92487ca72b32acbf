"""Curves against time, and targets, on programs whose timelines are known."""

from typing import ClassVar

import numpy as np
import pytest

import netsim


class Count(netsim.Algorithm):
    """Each step takes a second of work. The task scores the mean of what sites record."""

    has_baselines: ClassVar[bool] = False
    mixes: bool = False

    async def run(self, site):
        for t in range(site.storage.get("done", 0), 20):
            await site.compute(seconds=1)
            if self.mixes:
                await site.mix(np.zeros(9), step=t)
            else:
                site.broadcast(np.zeros(9))
            site.storage["done"] = t + 1
            site.record(t, error=20 - t - 1, made_at=site.now)


class Loose(Count):
    synchronous: ClassVar[bool] = False


class Latest(netsim.Task):
    def evaluate(self, snapshot):
        return {"made_at": max(state["made_at"] for state in snapshot.states.values())}


class CountLatest(Count):
    task: ClassVar = Latest


SLOW = {"kind": "slow", "sites": [0], "factor": 10}
BASE = {"topology": {"kind": "ring", "sites": 4}, "data": "synthetic", "algorithm": Count()}


def run(**blocks):
    return netsim.run(BASE | blocks)


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_a_point_has_every_sites_newest_state_and_all_bytes_at_its_instant(engine):
    result = run(
        evaluation={"every": "4s"}, faults=[SLOW], stop={"virtual_time": 30}, engine=engine
    )
    times = np.array([4, 8, 12, 16, 20, 24, 28, 30])
    quick, slow = np.minimum(times, 20), times // 10
    assert result.curve["time_s"] == times.tolist()
    means = np.where(slow, (3 * (20 - quick) + 20 - slow) / 4, 20 - quick)
    assert result.curve["error"] == means.tolist()
    assert result.curve["waiting_sites"] == (slow == 0).tolist()
    assert result.curve["wire_bytes"] == ((3 * quick + slow) * 2 * (72 + 28)).tolist()


def test_bytes_that_rounds_have_yet_to_send_are_not_counted():
    class Long(Count):
        async def run(self, site):
            site.record(0, error=1)
            await site.mix(np.zeros(9), 100)

    curve = run(algorithm=Long(), evaluation={"every": "255ms"}).curve
    assert curve["messages"] == [8 * rounds for rounds in (26, 52, 77, 100)]


def test_sites_that_do_not_keep_step_are_scored_by_the_clock_unasked():
    result = run(algorithm=Loose(), faults=[SLOW])
    times = np.array(result.curve["time_s"])
    assert (result.by_clock, times[0], times[-1]) == (True, 1, 200)
    assert (times[1:] / times[:-1]).max() < 1.06


@pytest.mark.parametrize("every", [1, 3, "1500ms"])
@pytest.mark.parametrize("seed", range(4))
def test_times_only_rise_and_no_point_uses_a_later_state(every, seed):
    churn = {"kind": "churn", "count": 2 * (seed % 2) + 1, "up": 9, "down": 4, "until": 40}
    curve = run(
        topology={"kind": "ring", "sites": 16},
        algorithm=CountLatest(mixes=True),
        faults=[SLOW, churn] if seed else [SLOW],
        stop={"virtual_time": 60},
        evaluation={"every": every},
        seed=seed,
    ).curve
    assert (np.diff(curve["time_s"]) >= 0).all()
    assert (np.diff(curve["wire_bytes"]) >= 0).all()
    assert (np.array(curve["made_at"]) <= curve["time_s"]).all()


@pytest.mark.parametrize(("every", "ends"), [("1s", 15), (1, 16)])
def test_a_target_gives_time_and_bytes_and_can_end_the_run(every, ends):
    evaluation = {"every": every, "target": 5}
    whole, stopped = (run(evaluation=evaluation, stop={"target": it}) for it in (False, True))
    for result in (whole, stopped):
        assert (result.time_to_target_s, result.bytes_to_target) == (15, 15 * 8 * 100)
    assert (whole.virtual_time_s, stopped.virtual_time_s) == (20, ends)


def test_a_target_waits_for_a_site_that_has_recorded_nothing():
    evaluation = {"every": "1s", "target": 18}
    result = run(evaluation=evaluation, faults=[SLOW], stop={"target": True})
    assert (result.curve["error"][1], result.time_to_target_s, result.virtual_time_s) == (
        18,
        10,
        10,
    )


def test_a_target_that_is_never_reached_is_none():
    result = run(evaluation={"target": -1})
    assert (result.time_to_target_s, result.bytes_to_target) == (None, None)
    assert "the target, error -1, was not reached" in result.warnings[0]


def test_joules_to_a_target():
    result = run(evaluation={"every": "1s", "target": 5}, links={"energy": {"per_flop": "1nJ"}})
    assert result.joules_to_target == pytest.approx(
        4 * 15, abs=4
    )  # the next step is paid at its start


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (
            {"evaluation": {"every": 0.5}},
            "evaluation.every: should be a number of steps, or a time",
        ),
        ({"evaluation": {"every": "0s"}}, "evaluation.every: should be"),
        ({"stop": {"target": True}}, "stop.target: there is none"),
    ],
)
def test_mistakes_are_explained(blocks, message):
    with pytest.raises(netsim.InputError, match=message):
        run(**blocks)


def test_a_sweep_ranks_by_time_to_target_and_shows_who_never_got_there():
    faults = {"calm": [], "slow": [SLOW | {"factor": 2}], "stuck": [SLOW | {"factor": 1000}]}
    scenario = BASE | {"evaluation": {"every": "1s", "target": 3}}
    scenario |= {"stop": {"target": True, "virtual_time": 50}}
    study = netsim.sweep(scenario, vary={"faults": faults}, trials=2, jobs=1)
    times = study.runs["time_to_target_s"].fillna(-1).tolist()
    assert times == [17, 17, 20, 20, -1, -1]
    calm = study.curves_by_time.query("cell == 'calm' and measure == 'error'")
    assert calm["mean"].tolist() == (20 - calm["time_s"]).tolist()
    page = study._repr_html_()
    assert "The first to reach error 3.000 is calm, in 17 s." in page
    assert "stuck did not always get there" in page
