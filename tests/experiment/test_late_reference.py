"""The centralized baseline may end after the run has begun, and no point may show that."""

import pytest

from netsim.emulator.outcome import Record
from netsim.experiment.clock import ClockObserver
from netsim.experiment.interfaces import Evaluation, Setting
from netsim.experiment.observer import MOST_UNSCORED, StepObserver

STEPS = 2 * MOST_UNSCORED
CENTRALIZED = {step: {"x": 100.0 * step} for step in range(STEPS)}


def gap(snapshot):
    return {"gap": snapshot.centralized["x"] - snapshot.states[0]["x"]}


@pytest.mark.parametrize("kind", [StepObserver, ClockObserver])
@pytest.mark.parametrize("ready_at", [0, 5, STEPS])
def test_each_point_is_scored_against_its_own_step(kind, ready_at):
    waits = []

    def reference(wait):
        if wait and step < ready_at:
            waits.append(step)
        return CENTRALIZED if waits or step >= ready_at else None

    observer = kind(gap, Setting((0,), 1, Evaluation(every=1), [0]), reference=reference)
    for step in range(STEPS):
        observer(0, Record(step, {"x": float(step)}, step + 1.0, 0, 0, 0))
    assert observer.curve()["gap"] == [99.0 * step for step in range(STEPS)]
    first_point_at = kind is StepObserver  # which waits for the next step's record
    assert waits[:1] == [MOST_UNSCORED + first_point_at] * (ready_at == STEPS)
