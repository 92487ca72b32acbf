"""Sites that nobody watches. Each is `netsim site` in a process and a folder of its own."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import netsim
from netsim.deploy import account
from netsim.deploy.sent_log import read_sent
from netsim.deploy.status import read_status
from netsim.protocols import Guarantee
from tests.deploy.forked import Forked
from tests.deploy.owners import Owners, eventually, sparse_samples
from tests.deploy.proxy import Proxy
from tests.ports.real_sites import PATIENCE

SITES = ["oslo", "bergen", "tromso"]
STAR = [["hub", site] for site in SITES]
SUMS = 40
PRIVATE = {"kind": "private_ksvd", "atoms": 8, "sparsity": 2, "iterations": SUMS, "epsilon": 1}
EACH_SUM = Guarantee(epsilon=1, delta=1e-6).mu ** 2 / SUMS


def consortium(folder, edges=STAR, timeout=3, algorithm=PRIVATE):
    dialling = SITES if edges is STAR else ()
    blocks = {"data": {"dim": 6}, "deploy": {"timeout": timeout}, "baselines": []}
    return Owners(folder, edges, sparse_samples(SITES), algorithm, dialling=dialling, **blocks)


def slow_lines(owners, stack, delay=0.03):
    """A proxy for each direction of each link, so that a run lasts and can be cut anywhere."""
    for pair in owners.scenario["topology"]["edges"]:
        for site, peer in (pair, pair[::-1]):
            if peer in owners.addresses:
                proxy = stack.enter_context(Proxy(owners.addresses[peer], delay=delay))
                owners.detours[site, peer] = proxy


def sums_sent(owners, site):
    """By its log, in which each sum's messages to a neighbour follow word that it is ready."""
    ready, sums = set(), Counter()
    for line in read_sent(owners.folder / site / "out"):
        if line.get("phase") == "secure_sum.ready" and not line["again"]:
            ready.add(line["to"])
        elif line.get("phase") == "main" and not line["again"] and line["to"] in ready:
            ready.remove(line["to"])
            sums[line["to"]] += 1
    return max(sums.values(), default=0)


def sums_charged(owners, site):
    return sum(it.mu_squared for it in account.read(owners.account(site)).runs.values()) / EACH_SUM


def models(results):
    return {result.arrays["dictionaries"].tobytes() for result in results}


def test_the_guides_unit_is_sound(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    guide = (Path(__file__).parents[2] / "docs/real-sites.md").read_text(encoding="utf-8")
    unit = re.search(r'title="netsim-site@.service"\n(.*?)```', guide, re.DOTALL)[1]
    path = tmp_path / "netsim-site@oslo.service"
    path.write_text(unit.replace("/opt/netsim/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.slow
@pytest.mark.parametrize("away", ["killed", "frozen"])
def test_all_finish_though_the_hub_is_long_away_and_then_a_site_is_killed(tmp_path, cli, away):
    with ExitStack() as stack:
        owners = stack.enter_context(consortium(tmp_path))
        slow_lines(owners, stack)
        flags = "--budget", "1", "--stay", "5min", "--log-json"
        processes = {site: owners.start(site, *flags) for site in owners.sites}
        eventually(lambda: sums_sent(owners, "oslo") > 5)
        processes["hub"].send_signal(signal.SIGKILL if away == "killed" else signal.SIGSTOP)
        back = time.monotonic() + 10 * owners.scenario["deploy"]["timeout"]
        eventually(lambda: "paused" in owners.said("oslo"))
        sent, status = sums_sent(owners, "oslo"), cli("status", tmp_path / "oslo/out").stdout
        assert re.search(
            r"oslo +waiting for hub.*paused.*\nprogress.*\nhub +away.*\nprivacy", status
        )
        time.sleep(max(0, back - time.monotonic()))
        assert sums_sent(owners, "oslo") == sent
        if away == "killed":
            processes["hub"] = owners.start("hub", *flags)
        else:
            processes["hub"].send_signal(signal.SIGCONT)
        eventually(lambda: sums_sent(owners, "bergen") > sent + 5)
        processes["bergen"].kill()
        processes["bergen"].wait()
        assert read_status(tmp_path / "bergen/out").reason == "its process was killed"
        processes["bergen"] = owners.start("bergen", *flags)
        results = owners.finish(processes)

    assert len(models(results)) == 1
    assert all(result.site.epsilon_of_all_runs <= 1 for result in results)
    assert sum(b - a + 1 for a, b in results[1].site.took_part["oslo"]) >= SUMS - 4
    for site in owners.sites:
        events = [json.loads(line)["event"] for line in owners.said(site).splitlines()]
        assert "finished" in events


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lean_ksvd", "relay_ksvd", "cloud_ksvd", "async_ksvd"])
def test_every_kind_of_method_waits_for_its_hub(tmp_path, kind):
    algorithm = {"kind": kind, "atoms": 8, "sparsity": 2, "iterations": 30}
    if kind == "cloud_ksvd":
        algorithm |= {"iterations": 4, "power_iterations": 1, "consensus": {"rounds": 2}}
    line = [["oslo", "bergen"], ["bergen", "tromso"]]
    with ExitStack() as stack:
        owners = stack.enter_context(consortium(tmp_path, line, algorithm=algorithm))
        owners.launch, flags = Forked, ("--no-privacy-guarantee", "--stay", "5min")
        slow_lines(owners, stack)
        processes = {site: owners.start(site, *flags) for site in SITES}
        eventually(lambda: "iteration" in owners.said("oslo"))
        processes["bergen"].kill()
        time.sleep(3 * owners.scenario["deploy"]["timeout"])
        assert read_status(tmp_path / "oslo/out").state == "waiting"
        results = owners.finish(processes | {"bergen": owners.start("bergen", *flags)})
    assert kind in ("cloud_ksvd", "async_ksvd") or len(models(results)) == 1
    for result in results:
        assert result.site.took_part["bergen"][-1][1] == algorithm["iterations"] - 1


@pytest.mark.slow
def test_a_site_that_is_gone_is_named_and_gets_the_model_when_it_returns(tmp_path):
    with ExitStack() as stack:
        owners = stack.enter_context(consortium(tmp_path))
        slow_lines(owners, stack)
        processes = {site: owners.start(site) for site in owners.sites}
        eventually(lambda: sums_sent(owners, "tromso") > 2)
        processes.pop("tromso").kill()
        _, oslo, _ = owners.finish(processes)
        last = oslo.site.took_part["tromso"][-1][1]
        assert sums_sent(owners, "tromso") - 2 <= last < sums_sent(owners, "tromso")
        assert re.match(rf"tromso took no part in iterations \d+ to {SUMS}", oslo.warnings[0])
        assert "of which 1 missed a part" in (oslo.folder / "report.html").read_text()

        assert owners.start("tromso", "--wait", "2s").wait() == 75
        assert "no final model" in owners.said("tromso")
        assert not (tmp_path / "tromso/out/result.json").exists()
        late = {"hub": owners.start("hub", "--stay", "5min"), "tromso": owners.start("tromso")}
        hub, tromso = owners.finish(late)
        assert len(models([oslo, hub, tromso])) == 1
        assert (
            "epsilon_spent" not in tromso.metrics
        )  # its last reading is from before it was killed
        assert sums_sent(owners, "tromso") <= sums_charged(owners, "tromso") + 1e-9 < 10


@pytest.mark.slow
def test_waiting_costs_nothing_and_a_healthy_run_loses_no_connection(tmp_path):
    """Oslo is paused, Bergen has yet to begin, and Tromsø is refused again and again."""
    with ExitStack() as stack:
        paused, healthy, odd = (consortium(tmp_path / name, timeout=60) for name in "abc")
        for owners in (paused, healthy, odd):
            stack.enter_context(owners)
        slow_lines(paused, stack)
        run = {site: paused.start(site) for site in paused.sites}
        eventually(lambda: sums_sent(paused, "oslo") > 2)
        run["bergen"].kill(), run["tromso"].kill()
        waiting = {
            (paused, "hub"): run["hub"],
            (paused, "oslo"): run["oslo"],
            (healthy, "bergen"): healthy.start("bergen"),
            (odd, "hub"): odd.start("hub"),
            (odd, "tromso"): odd.start("tromso", "--set", "seed=2"),
        }
        eventually(lambda: "seed is 2" in odd.said("hub"))
        eventually(lambda: "waiting for hub" in healthy.said("bergen"))
        time.sleep(20)

        def use(owners, site):
            process = psutil.Process(waiting[owners, site].pid)
            stored = sum(len(content or b"") for content in owners.files(site).values())
            return sum(process.cpu_times()[:2]), process.memory_info().rss, stored

        before = {key: use(*key) for key in waiting}
        time.sleep(seconds := float(os.environ.get("NETSIM_WAIT", 60)))
        for key, first in before.items():
            cpu, memory, stored = (now - then for now, then in zip(use(*key), first, strict=True))
            print(
                f"{key[1]}: {cpu / seconds:.2%} of a core, {memory:+,} B memory, {stored:+} B disk"
            )
            assert (cpu < 0.01 * seconds, memory < 500_000, stored) == (True, True, 0), key[1]

        rest = {site: healthy.start(site) for site in ("hub", "oslo", "tromso")}
        healthy.finish(rest | {"bergen": waiting[healthy, "bergen"]})
        assert not [site for site in healthy.sites if re.search("lost|staying", healthy.said(site))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_no_mishap_gives_a_wrong_exit_a_lost_result_or_too_low_an_account(tmp_path, seed):
    rng, mishaps, stored = random.Random(seed), [], {}
    edges = rng.choice([STAR, [SITES[:2], SITES[1:]], [SITES[:2], SITES[1:], SITES[::2]]])
    flags = "--budget", "1", "--stay", "30s", "--wait", "2min"

    def look():
        for site in owners.sites:
            assert sums_sent(owners, site) <= sums_charged(owners, site) + 1e-9, mishaps
            if site in stored or (tmp_path / site / "out/result.json").exists():
                model = models([netsim.load(tmp_path / site / "out")])
                assert stored.setdefault(site, model) == model, mishaps

    def progress():
        time.sleep(0.1)
        ended = any(process.poll() is not None for process in processes.values())
        return SUMS if ended or stored else max(sums_sent(owners, site) for site in owners.sites)

    with ExitStack() as stack:
        owners = stack.enter_context(consortium(tmp_path, edges, timeout=2))
        owners.launch = Forked
        slow_lines(owners, stack, delay=0.01)
        processes = {site: owners.start(site, *flags) for site in owners.sites}
        # The last of them falls in the last sums, or among the votes after them.
        for due in [*sorted(rng.sample(range(1, SUMS - 8), 2)), rng.randint(SUMS - 6, SUMS)]:
            eventually(lambda due=due: progress() >= due)
            time.sleep(rng.uniform(0, 0.3))
            site, kind = rng.choice(owners.sites), rng.choice(["kill", "freeze", "cut off"])
            mishaps.append((due, kind, site, seconds := rng.choice([0.2, 2, 7])))
            lines = [proxy for pair, proxy in owners.detours.items() if site in pair]
            if kind == "cut off":
                for proxy in lines:
                    proxy.blocked = True
                    proxy.cut()
            else:
                processes[site].send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
            time.sleep(seconds)
            look()
            for proxy in lines:
                proxy.blocked = False
            processes[site].send_signal(signal.SIGCONT)
            if kind == "kill":
                processes[site].wait()
                processes[site] = owners.start(site, *flags)
        eventually(
            lambda: (
                look() or time.sleep(0.3) or all(it.poll() is not None for it in processes.values())
            )
        )
        codes = {site: process.wait(PATIENCE) for site, process in processes.items()}
        look()

    print(seed, len(edges), mishaps, codes)
    said = [mishaps, *map(owners.said, owners.sites)]
    assert set(codes.values()) <= {0, 75}, said
    assert {site for site, code in codes.items() if code == 0} == set(stored), said
    assert len(stored) > len(codes) / 2, said
    assert len(set.union(*stored.values())) == 1, said
    assert all(sums_charged(owners, site) <= SUMS + 1e-9 for site in owners.sites)
