"""Blocks against slices on a real volume, and a lead's dropout filled from the other leads.

NETSIM_DATA=data python tests/benchmarks/scans_and_leads.py

The volume is the anatomical MRI that nibabel ships. Its noisy copy is both learned from and
restored. The record is s0010_re of the PTB database, in NETSIM_DATA/records.
"""

import contextlib
import os
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import wfdb
from skimage.restoration import denoise_nl_means
from typer.testing import CliRunner

from netsim.cli import app

SEEDS, NOISE, GAP = range(1, 6), 2000, 2000
RECORD = Path(os.environ["NETSIM_DATA"], "records/s0010_re").absolute()


def command(line):
    done = CliRunner().invoke(app, [*line.split(), "--overwrite"], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def decibels(clean, restored):
    return 10 * np.log10(clean.var() / np.mean((restored - clean) ** 2))


def volume(seed):
    image = nibabel.load(Path(nibabel.__file__).parent / "tests/data/anatomical.nii")
    clean = image.get_fdata()
    noisy = np.random.default_rng(seed).normal(clean, NOISE)
    nibabel.save(nibabel.Nifti1Image(noisy, image.affine), "noisy.nii")
    found = {"noisy": decibels(clean, noisy)}
    for name, patch in {"slices of 8 x 8": "8", "blocks of 4 x 4 x 4": "4x4x4"}.items():
        options = f"--patch {patch} --hop 1 --center --atoms 128 --seed {seed}"
        command(f"learn noisy.nii {options} --out run")
        command(f"apply run noisy.nii --task denoise --noise {NOISE} --out out.nii")
        found[name] = decibels(clean, nibabel.load("out.nii").get_fdata())
    found["non-local means in 3-D"] = max(
        decibels(clean, denoise_nl_means(noisy, 3, 3, share * NOISE, sigma=NOISE))
        for share in (0.4, 0.6, 0.8)
    )
    return found


def dropouts(seed):
    """Every lead loses two seconds, each at another time."""
    record = wfdb.rdrecord(RECORD, physical=False)
    clean, rng = record.dac(), np.random.default_rng(seed)
    starts = 2500 * rng.permutation(record.n_sig) + rng.integers(500, size=record.n_sig)
    for lead, start in enumerate(starts):
        record.d_signal[start : start + GAP, lead] = -32768
    record.wrsamp()
    command("apply leads s0010_re.hea --task inpaint --out filled.hea")
    filled, found = wfdb.rdrecord("filled").p_signal, {}
    for lead, (name, start) in enumerate(zip(record.sig_name, starts, strict=True)):
        gap = np.arange(start, start + GAP)
        others = np.column_stack([np.delete(clean, lead, axis=1), np.ones(len(clean))])
        weights = np.linalg.lstsq(np.delete(others, gap, 0), np.delete(clean[:, lead], gap))[0]
        found[name] = decibels(clean[gap, lead], filled[gap, lead])
        found[f"{name}, by plain regression"] = decibels(clean[gap, lead], others[gap] @ weights)
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        command(f"learn {RECORD}.hea --window 64 --center --atoms 64 --out leads")
        for trial in (dropouts, volume):
            runs = [trial(seed) for seed in SEEDS]
            for name in runs[0]:
                print(f"{name:28}{np.mean([run[name] for run in runs]):6.2f} dB", flush=True)
