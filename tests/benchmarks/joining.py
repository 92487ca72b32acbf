"""What joining gains, through `netsim learn` and `apply`. A seed takes 15 minutes of CPU.

NETSIM_DATA=... python tests/benchmarks/joining.py sites|wards|pictures|cost|figure [SEED...]

Each measurement is kept in results/joining, and is not made again. The commands draw no pages.
`pictures` needs PyPI's bm3d, which is not free for all uses, so no extra installs it.
"""

import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from threadpoolctl import threadpool_limits

import netsim
from netsim.cli import app

DATA = Path(os.environ["NETSIM_DATA"])
OUT = Path("results/joining").absolute()
FIGURE = Path(__file__).parents[2] / "docs/images/joining.png"
WARDS, RATE, GAP, WARD_NOISE, PICTURE_NOISE = "abcdef", 360, 36, 20, 25
SECONDS = 4, 20, 120  # of each patient that a ward holds
WINDOWS = "--window", 128, "--hop", 8, "--center"
K_SVD = "--atoms", 256, "--sparsity", 5
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"""


def kept(measure):
    @functools.wraps(measure)
    def stored(*arguments):
        file = OUT / f"{'-'.join(map(str, [measure.__name__, *arguments]))}.json"
        if not file.exists():
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                file.write_text(json.dumps(measure(*arguments)))
        return json.loads(file.read_text())

    return stored


def command(*words):
    """Returns its CPU time."""
    began = time.process_time()
    with (
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch("netsim.report.run.page.write_report"),
        mock.patch("netsim.write_report"),
    ):
        app([*map(str, words), "--overwrite"], standalone_mode=False)
    return time.process_time() - began


def learn(out, files, seed, *options):
    command("learn", *files, *options, "--seed", seed, "--out", out)
    return netsim.load(out)


def apply(model, arrays, *options):
    """The restored arrays, and the CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for number, array in enumerate(arrays):
            np.save(f"{folder}/in/{number}.npy", array)
        seconds = command("apply", model, f"{folder}/in", *options, "--out", f"{folder}/out")
        return [np.load(f"{folder}/out/{n}.npy") for n in range(len(arrays))], seconds


def ratios(result):
    alone = np.array(result.sites["own_error_alone"])
    columns = {"shared": "own_error", "adapted": "own_error_adapted"}
    return {name: (result.sites[own] / alone).tolist() for name, own in columns.items()}


@kept
def sites(name, model, seed):
    """Each site's error on its own held-out rows, as a multiple of that alone."""
    if (name, model) == ("wards", "subspaces"):
        return {key: joined(SECONDS[-1], seed)[key] for key in ("shared", "adapted")}
    options = WINDOWS if name == "wards" else ("--held-out", DATA / name / "test/*.npy", "--center")
    if model in ("sparse", "nonnegative"):
        options += "--atoms", 128, "--sparsity", 10 if name == "speech" else 5
    return ratios(learn("run", (DATA / name / "train").iterdir(), seed, "--model", model, *options))


def recordings(folder):
    return {
        file.stem: np.load(file).ravel() for file in sorted((DATA / "wards" / folder).iterdir())
    }


def restored(model, clean, seed, *options, gaps=True):
    """Each recording's SNR after denoising, and its mean squared error in gaps of 100 ms."""
    rng = np.random.default_rng(seed)
    noisy = [own + rng.normal(0, WARD_NOISE, len(own)) for own in clean]
    after, _ = apply(model, noisy, "--task", "denoise", "--noise", WARD_NOISE, *options)
    pairs = zip(clean, after, strict=True)
    found = {"snr": [10 * np.log10(own.var() / np.mean((own - a) ** 2)) for own, a in pairs]}
    if gaps:
        times = np.arange(len(clean[0]))
        missing = ((times - rng.integers(200, 700)) % 700 < GAP) & (
            abs(times - times.mean()) < 5200
        )
        gapped = [np.where(missing, np.nan, own) for own in clean]
        lines = [np.interp(times, times[~missing], own[~missing]) for own in clean]
        filled, _ = apply(model, gapped, "--task", "inpaint", *options)
        for name, versions in (("gap", filled), ("line", lines)):
            found[name] = (np.subtract(versions, clean)[:, missing] ** 2).mean(axis=1).tolist()
        found |= in_windows(model, clean, rng.integers(64), *options)
    return found


def in_windows(model, clean, first, *options):
    """The mean squared error in a gap in the middle of a window, given nothing but that window."""
    windows = sliding_window_view(np.array(clean, float), 128, axis=1)[:, first::64]
    before, after, places = 63 - GAP // 2, 64 + GAP // 2, np.arange(128)
    missing = (before < places) & (places < after)
    gapped = np.where(missing, np.nan, windows)
    filled, _ = apply(model, gapped, "--task", "inpaint", "--set", "window=null", *options)
    share = (places - before) / (after - before)
    lines = windows[..., [before]] * (1 - share) + windows[..., [after]] * share
    return {
        name: ((versions - windows)[..., missing] ** 2).mean(axis=(1, 2)).tolist()
        for name, versions in (("window gap", filled), ("window line", lines))
    }


def deal(seconds):
    """A folder for each ward, with so much of each of its patients."""
    for ward in WARDS:
        Path(ward).mkdir()
        for name, signal in recordings(f"train/{ward}").items():
            np.save(f"{ward}/{name}", signal[: seconds * RATE])


def try_out(found, name, ward, seed, model, *options, gaps=True):
    """On later recordings of the ward's four patients, and on four of the eight new ones."""
    number = WARDS.index(ward)
    new = list(recordings("new").values())[number % 2 :: 2]
    clean = [*recordings(f"later/{ward}").values(), *new]
    for measure, values in restored(model, clean, [seed, number], *options, gaps=gaps).items():
        own_and_new = np.reshape(values, (2, 4)).mean(axis=1).tolist()
        found.setdefault(f"{name} {measure}", []).append(own_and_new)


@kept
def whole_command(seed):
    """Learns from all of the wards' data in a process of its own, with its pages."""
    words = ["-m", "netsim", "learn", *(DATA / "wards/train").iterdir(), "--window", 128]
    words += ["--seed", seed, "--out", OUT / f"wards-{seed}", "--overwrite"]
    # Through a small process, since a child's peak of memory starts at its parent's.
    said = subprocess.check_output(
        [sys.executable, "-c", MEASURE, sys.executable, *map(str, words)]
    )
    user, system, peak = map(float, said.split()[-3:])
    return {"learn s": user + system, "learn MB": peak / 1000}


@kept
def joined(seconds, seed):
    if seconds == SECONDS[-1]:
        whole_command(seed)
        result = netsim.load(run := OUT / f"wards-{seed}")
    else:
        deal(seconds)
        result = learn(run := "run", WARDS, seed, "--window", 128)
    found = ratios(result) | {"bytes": result.bytes.wire}
    for ward in WARDS:
        try_out(found, "joined", ward, seed, run, "--site", ward)
    return found | {"zipped": result.raw_data.compressed_moved_bytes}


@kept
def alone(seconds, seed):
    deal(seconds)
    found = {}
    for ward in WARDS:
        learn("run", ward, seed, *WINDOWS, *K_SVD)
        try_out(found, "k-svd", ward, seed, "run", gaps=False)
        learn("run", ward, seed, "--window", 128)
        try_out(found, "alone", ward, seed, "run")
        try_out(found, "cosine", ward, seed, "cosine", "--set", "window=128", gaps=False)
    return found | {"rows": netsim.load_task("run/scenario.yaml").training_samples}


def wards(seconds, seed):
    return alone(seconds, seed) | joined(seconds, seed)


def psnr(pictures, clean, where=...):
    errors = [(own.clip(0, 255) - c)[where] ** 2 for own, c in zip(pictures, clean, strict=True)]
    return float(np.mean([10 * np.log10(255**2 / own.mean()) for own in errors]))


@kept
def pictures(seed):
    """Learned from BSD68 at one site. Noise of 25 grey levels, and holes of 16 by 16."""
    import bm3d
    from skimage.restoration import inpaint_biharmonic

    rng, files = np.random.default_rng(seed), sorted((DATA / "pictures/test").iterdir())
    clean = [np.array(Image.open(file).convert("L"), float) for file in files]
    noisy = [own + rng.normal(0, PICTURE_NOISE, own.shape) for own in clean]
    learn("run", [DATA / "pictures/train"], seed, "--patch", 8)
    found = {}
    for name, model in (("subspaces", "run"), ("cosine", "cosine")):
        after, seconds = apply(model, noisy, "--task", "denoise", "--noise", PICTURE_NOISE)
        found |= {f"{name} dB": psnr(after, clean), f"{name} s": seconds / len(clean)}
    began = time.process_time()
    found["bm3d dB"] = psnr([bm3d.bm3d(own, PICTURE_NOISE) for own in noisy], clean)
    found["bm3d s"] = (time.process_time() - began) / len(clean)
    holes = np.zeros(clean[0].shape, bool)
    for top, left in 80 * np.array([*np.ndindex(3, 3)]) + rng.integers(16, 64, (9, 2)):
        holes[top : top + 16, left : left + 16] = True
    filled, _ = apply("run", [np.where(holes, np.nan, own) for own in clean], "--task", "inpaint")
    smooth = [inpaint_biharmonic(own * ~holes, holes) for own in clean]
    return found | {
        "holes dB": psnr(filled, clean, holes),
        "biharmonic dB": psnr(smooth, clean, holes),
    }


@kept
def cost(seed):
    """The whole command, against a mixture of as many Gaussians on the pooled rows."""
    from sklearn.mixture import GaussianMixture

    found = whole_command(seed)
    task = netsim.load_task(OUT / f"wards-{seed}/scenario.yaml")
    rows, began = np.asarray(task.pooled_data()), time.process_time()
    # It is stopped once it has taken longer.
    mixture = GaussianMixture(task.model.count, max_iter=1, warm_start=True, random_state=seed)
    steps = 0
    while time.process_time() - began < found["learn s"]:
        steps += mixture.fit(rows).n_iter_
        if mixture.converged_:
            break
    found |= {"mixture s": time.process_time() - began, "mixture steps": steps}
    return found | {"mixture converged": float(mixture.converged_)}


def means(measure, seeds, *arguments):
    runs = [measure(*arguments, seed) for seed in seeds]
    return {name: np.mean([own[name] for own in runs], axis=0) for name in runs[0]}


def figure(seeds):
    import matplotlib.pyplot as plt

    from netsim.report import style

    runs = [means(wards, seeds, seconds) for seconds in SECONDS]
    rows = [own["rows"] for own in runs]
    lines = {
        "cosine": ("fixed cosines", "grey"),
        "k-svd": ("K-SVD, alone", style.ORANGE),
        "alone": ("subspaces, alone", style.GREEN),
        "joined": ("subspaces, joined and adapted", style.BLUE),
    }
    drawn, (snr, gap, sent) = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    for name, (label, color) in lines.items():
        snr.plot(
            rows, [own[f"{name} snr"][:, 0].mean() for own in runs], "o-", c=color, label=label
        )
        if name in ("alone", "joined"):
            gap.plot(rows, [own[f"{name} gap"][:, 0].mean() ** 0.5 for own in runs], "o-", c=color)
    sent.plot(rows, [own["bytes"] / 1e6 for own in runs], "o-", c=style.BLUE)
    sent.plot(rows, [own["zipped"] / 1e6 for own in runs], "o:", c="black", label="pooling, zipped")
    snr.set(title="Denoising: higher is better", ylabel="SNR, dB")
    gap.set(title="Gaps of 100 ms: lower is better", ylabel="RMS error")
    sent.set(title="What all six wards sent", ylabel="MB", ylim=(0, None))
    for axes in drawn.axes:
        axes.set(xscale="log", xlabel="rows that a ward holds")
        axes.set_xticks(rows, [f"{count:,.0f}" for count in rows])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    drawn.legend(loc="outside upper center", ncols=5, frameon=False)
    drawn.savefig(FIGURE, dpi=130)


def show(title, found):
    print(title)
    for name, values in found.items():
        print(f"  {name}:", *(np.round(own, 3) for own in np.atleast_2d(values.T)), flush=True)


def main(part, *seeds):
    seeds = [int(seed) for seed in seeds] or range(1, 6)
    OUT.mkdir(parents=True, exist_ok=True)
    if part == "sites":
        for model in ("pca", "subspaces", "sparse", "nonnegative"):
            for name in ("ecg", "speech", "photos", "wards"):
                show(f"{model} on {name}", means(sites, seeds, name, model))
    elif part == "wards":
        for seconds in (SECONDS[-1], SECONDS[0]):
            show(f"With {seconds} s of each: own patients, and new", means(wards, seeds, seconds))
    elif part == "figure":
        figure(seeds)
    else:
        show(part, means({"pictures": pictures, "cost": cost}[part], seeds))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
