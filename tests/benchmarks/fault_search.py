"""How soon the search finds each planted bug, and that it passes the correct twins.

python -m tests.benchmarks.fault_search [--twins]

It also runs on a release whose search takes no invariant, by checking that after each run.
"""

import contextlib
import inspect
import io
import sys
import time

from netsim.testing import Counterexample, search_faults
from tests.testing.planted import PLANTED

SEEDS = range(1, 6)


def as_check(invariant):
    def check(outcome):
        states, by_site = {}, outcome.records.items()
        records = [(it.time_s, site, it.values) for site, own in by_site for it in own]
        for _, site, values in sorted(records, key=lambda record: record[0]):
            states[site] = states.get(site, {}) | values
            assert invariant(states)

    return check


def searched(arguments, seed):
    """The faults that it found, if any, and the CPU seconds."""
    if "invariant" in arguments and "invariant" not in inspect.signature(search_faults).parameters:
        arguments["check"] = as_check(arguments.pop("invariant"))
    started = time.process_time()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            search_faults(**arguments, seed=seed)
    except Counterexample as failure:
        return failure.faults, time.process_time() - started
    return None, time.process_time() - started


if __name__ == "__main__":
    for name, (make, needed) in PLANTED.items():
        runs = [searched(make(bug="--twins" not in sys.argv), seed) for seed in SEEDS]
        found = [len(faults) for faults, _ in runs if faults is not None]
        longest = max(seconds for _, seconds in runs)
        print(f"{name:38} needs {needed}, found with {found}, in {longest:.1f} s at most")
