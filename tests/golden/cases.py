"""Small runs whose counts, times and values must not move from one release to the next.

python tests/golden/cases.py    records the cases that recorded.json lacks, and no others
"""

import asyncio
import hashlib
import json
from pathlib import Path

import networkx as nx
import numpy as np

import netsim
from netsim.protocols import CatchUp, Reliable, Tree, network_max

RECORDED = Path(__file__).with_name("recorded.json")

ROUGH = {"latency": "10ms", "jitter": "4ms", "loss": 0.15, "bandwidth": "1Mbps"}
RESTART = {"kind": "crash", "sites": [1], "at": {"iteration": 1}, "until": {"iteration": 3}}
LINKS = {
    "calm": {},
    "instant": {"latency": 0},
    "rough": ROUGH,
    "bursty": {"loss": {"kind": "bursty", "rate": 0.3, "burst": 20}},
    "heavy_tailed": {"latency": {"kind": "pareto", "minimum": "3ms", "alpha": 1.5}},
    "wifi": {"preset": "wifi"},
    "queue": {"bandwidth": "20kbps", "queue": 1},
    "uplink": {"uplink": "100kbps", "bandwidth": "50kbps"},
    "shuffled": ROUGH | {"duplicate": 0.2, "reorder": 0.2},
    "ordered": ROUGH | {"duplicate": 0.2, "ordered": True},
    "deadline": ROUGH | {"deadline": "13ms"},
}
FAULTS = {
    "crash": {"kind": "crash", "sites": [0], "at": "35ms"},
    "restart": {"kind": "crash", "sites": [2], "at": "35ms", "until": "95ms"},
    "pause": {"kind": "pause", "count": 2, "at": "15ms", "until": "80ms"},
    "slow": {"kind": "slow", "fraction": 0.3},
    "churn": {"kind": "churn", "count": 2, "up": "60ms", "down": "20ms", "until": "200ms"},
    "partition": {"kind": "partition", "groups": [[0, 1]], "at": "25ms", "until": "70ms"},
    "flap": {"kind": "flap", "count": 2, "up": "20ms", "down": "15ms"},
    "drop": {"kind": "drop", "sender": 1, "nth": 7},
    "delay": {"kind": "delay", "receiver": 3, "by": "17ms"},
}
CODECS = {
    "float32": "float32",
    "float16": "float16",
    "2_bits": {"kind": "quantized", "bits": 2},
    "top_k": "top_k",
}


async def everything(site):
    """Each call of a site, in one loop that survives a restart."""
    catch_up = CatchUp(site)
    first, x = await catch_up.resume(site.rng.normal(size=6))
    for t in range(first, 6):
        await catch_up.keep_pace()
        await site.compute(flops=1e6 * site.rng.random())
        x = await site.mix(x, 3, step=(t, 0))
        with site.phase("other"):
            heard = await site.exchange((t, x), step=(t, 1))
            x = x + 0.1 * sum(theirs for _, theirs in heard.values())
            site.broadcast(x[:2], "news")
        await asyncio.sleep(0.004)
        x[:2] += 0.1 * sum(message.payload for message in site.poll("news"))
        site.record(t, x=x)
        catch_up.offer(t + 1, x)
    return x


async def reliably(site):
    async with Reliable(site) as link:
        x = await link.mix(site.rng.normal(size=4), 4)
        return x + await network_max(site, x[0], over=link)


async def over_a_tree(site):
    totals = []
    async with Tree(site) as tree:
        while len(totals) < 5:
            if tree.is_new:
                totals = await tree.agree(totals, key=len)
            elif (total := await tree.reduce(site.rng.normal(size=2), sum)) is not None:
                totals.append(total)
    return np.array(totals)


PROGRAMS = {
    **{f"links {name}": (everything, {"links": links}) for name, links in LINKS.items()},
    **{
        f"fault {name}{label}": (everything, {"links": links, "faults": [fault]})
        for name, fault in FAULTS.items()
        for label, links in (("", ROUGH), (", with a deadline", LINKS["deadline"]))
    },
    **{
        f"codec {name}": (everything, {"links": ROUGH, "compression": codec})
        for name, codec in CODECS.items()
    },
    "byte budget": (everything, {"links": ROUGH, "stop": {"bytes": "20kB"}}),
    "byte budget, compressed": (everything, {"stop": {"bytes": "9kB"}, "compression": "top_k"}),
    "time budget": (everything, {"links": ROUGH, "stop": {"virtual_time": "111ms"}}),
    "reliable": (reliably, {"links": LINKS["shuffled"]}),
    "tree": (over_a_tree, {"links": ROUGH, "faults": [FAULTS["crash"]]}),
    "tree, compressed": (over_a_tree, {"links": ROUGH, "compression": "quantized"}),
}

CLOUD = {"kind": "cloud_ksvd", "iterations": 4, "power_iterations": 2, "consensus": {"rounds": 3}}
SHORT = CLOUD | {"iterations": 2}
METHODS = {
    "cloud_ksvd": CLOUD,
    "lean_ksvd": {"kind": "lean_ksvd", "iterations": 6, "renew": False},
    "async_ksvd": {"kind": "async_ksvd", "iterations": 6},
    "admm_ksvd": {"kind": "admm_ksvd", "iterations": 5, "rounds": 3},
    "diffusion": {"kind": "diffusion", "iterations": 8},
    "extra_ao": {"kind": "extra_ao", "iterations": 12},
    "drls": {"kind": "drls", "iterations": 8, "rounds": 2},
    "d4l": {"kind": "d4l", "iterations": 8},
    "partial": {"kind": "partial", "iterations": 5, "batch": 6, "rounds": 8},
}
VARIANTS = {
    **{
        f"cloud_ksvd by {kind}": SHORT | {"consensus": {"kind": kind}}
        for kind in ("chebyshev", "push_sum", "gossip", "tree")
    },
    "cloud_ksvd by reliable": SHORT | {"consensus": {"kind": "reliable", "rounds": 2}},
    "cloud_ksvd with tolerances": SHORT
    | {"tolerance": 0.9, "power_tolerance": 0.5, "consensus": {"rounds": 3, "tolerance": 0.1}},
    "cloud_ksvd, warm": CLOUD | {"warm_start": True, "replace_atoms": True, "coder": "lasso"},
    "cloud_ksvd at 16 bits": SHORT | {"compression": {"kind": "quantized", "bits": 16}},
    "lean_ksvd, exact": METHODS["lean_ksvd"] | {"compression": None},
    "lean_ksvd, renewing": {"kind": "lean_ksvd", "iterations": 6},
    "async_ksvd at 8 bits": METHODS["async_ksvd"] | {"compression": "quantized"},
    "diffusion under top_k": METHODS["diffusion"] | {"compression": "top_k"},
    "drls at 8 bits": METHODS["drls"] | {"compression": "quantized"},
    "extra_ao, reliable": METHODS["extra_ao"] | {"reliable": True, "form": "ridge"},
    "partial, plain": METHODS["partial"] | {"diffusion": "plain"},
}


def scenario(algorithm, **blocks):
    labelled = algorithm["kind"] in ("d4l", "per_class")
    synthetic = {"kind": "synthetic", "dim": 6, "atoms": 8, "sparsity": 2, "samples_per_site": 60}
    sizes = {} if algorithm["kind"] == "per_class" else {"atoms": 8, "sparsity": 2}
    return {
        "seed": 3,
        "topology": {"kind": "erdos_renyi", "sites": 5, "p": 0.6},
        "links": ROUGH,
        "data": {"kind": "digits", "digits": [0, 3, 5]} if labelled else synthetic,
        "algorithm": algorithm | sizes,
        "baselines": [],
        **blocks,
    }


def per_class(learner, **keys):
    learner = learner | {"atoms": 3, "sparsity": 2}
    return {"kind": "per_class", "rule": "joint", "learner": learner, **keys}


BOTH = ["centralized", "local"]
STREAM = {"kind": "stream", "source": scenario(CLOUD)["data"], "rate": 100, "drift": 0.1}
SCENARIOS = {
    **{name: scenario(method, baselines=BOTH) for name, method in METHODS.items()},
    **{f"{name}, restarted": scenario(m, faults=[RESTART]) for name, m in METHODS.items()},
    **{name: scenario(method) for name, method in VARIANTS.items()},
    "drls on a stream": scenario(METHODS["drls"], data=STREAM),
    "partial on a stream": scenario(METHODS["partial"], data=STREAM | {"observers": [0]}),
    "cloud_ksvd on a schedule": scenario(
        SHORT,
        topology={"kind": "ring", "sites": 4, "schedule": [[[0, 1], [2, 3]], [[1, 2], [3, 0]]]},
    ),
    "per_class": scenario(per_class(SHORT), baselines=BOTH),
    "per_class, restarted": scenario(per_class(SHORT), faults=[RESTART]),
    "per_class, compressed": scenario(per_class(METHODS["diffusion"], compression="float16")),
    "per_class of lean_ksvd": scenario(per_class(METHODS["lean_ksvd"])),
    "per_class of async_ksvd": scenario(per_class(METHODS["async_ksvd"])),
}
NAMES = [*PROGRAMS, *SCENARIOS]


def measure(name):
    """What must be equal, and numbers that may differ by rounding."""
    if name in PROGRAMS:
        program, settings = PROGRAMS[name]
        run = netsim.simulate(program, nx.wheel_graph(6), seed=5, **settings)
        links = {column: counts.tolist() for column, counts in run.ledger.by_link().items()}
        phases = {phase: run.ledger.where(phase=phase).bytes.wire for phase in run.ledger.phases}
        drops, arrays = run.ledger.drops, list(run.values.values())
        numbers = [record.time_s for own in run.records.values() for record in own[-1:]]
    else:
        run = netsim.run(SCENARIOS[name])
        links, drops, arrays = run.links, run.drops, list(run.arrays["dictionaries"])
        phases = {phase: traffic.bytes.wire for phase, traffic in run.phases.items()}
        numbers = [m[run.headline] for m in (run.metrics, *run.baselines.values())]
    columns = ("sent", "delivered", "dropped", "duplicated", "in_flight", "late", "payload_bytes")
    exact = {
        "status": run.status,
        "nanoseconds": round(run.virtual_time_s * 1e9),
        "sent": run.messages.sent,
        "drops": drops,
        "phases": phases,
        "links": hashlib.sha256(str([links[c] for c in columns]).encode()).hexdigest()[:16],
    }
    # One number for each site, which any entry of its array would move.
    flat = [np.nan_to_num(array).ravel() for array in arrays]
    return exact, numbers + [float(row @ np.cos(np.arange(row.size))) for row in flat]


if __name__ == "__main__":
    known = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    known |= {name: measure(name) for name in NAMES if name not in known}
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in known.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
