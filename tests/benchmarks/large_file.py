"""The memory and CPU time that `netsim learn` and `apply` take for large files of two sizes.

python tests/benchmarks/large_file.py [nii|wfdb] [GB]    Linux only; by default 2 GB, and a tenth

The pages of a mapped file count as resident, though the system can drop them at any time. So the
figure is the peak of all other resident memory, read every 5 ms, from start to stored result.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import psutil
from scipy.ndimage import gaussian_filter

LEADS = 8


def smooth(shape, width):
    """With noise of a tenth of its deviation, which is 1,000."""
    rng = np.random.default_rng(1)
    clean = gaussian_filter(rng.normal(size=shape), width, mode="wrap")
    return rng.normal(1000 * clean / clean.std(), 100)


def volume(folder, size):
    """Slices of 512 by 512 floats."""
    slab, header = smooth((16, 512, 512), 2).astype("f4"), nibabel.Nifti1Header()
    count = round(size / slab.nbytes)
    header.set_data_shape((512, 512, 16 * count))
    with (folder / "large.nii").open("wb") as file:
        header.write_to(file)
        file.seek(header.get_data_offset())
        file.writelines([slab] * count)
    return folder / "large.nii", ["--patch", "4x4x4"], ["--hop", 4, "--noise", 100]


def record(folder, size):
    """Leads of 16 bits."""
    block = smooth((2**19, LEADS), (6, 0)).astype("<i2")
    count = round(size / block.nbytes)
    with (folder / "large.dat").open("wb") as file:
        file.writelines([block] * count)
    leads = [f"large.dat 16 1000/mV 16 0 0 0 0 e{number}" for number in range(LEADS)]
    (folder / "large.hea").write_text(
        "\n".join([f"large {LEADS} 500 {count * len(block)}", *leads])
    )
    return folder / "large.hea", ["--window", 64], ["--hop", 64, "--noise", 0.1]


def measured(*arguments):
    """Gigabytes beside the mapping, and seconds."""
    peak, before = 0, resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "netsim", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.005)
    assert process.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return peak / 1e9, sum(after[:2]) - sum(before[:2])


if __name__ == "__main__":
    make = {"nii": volume, "wfdb": record}[sys.argv[1] if sys.argv[1:] else "nii"]
    largest = float(sys.argv[2]) if sys.argv[2:] else 2
    for gigabytes in (largest / 10, largest):
        with tempfile.TemporaryDirectory() as name:
            file, cut, restoring = make(folder := Path(name), gigabytes * 1e9)
            run, out = folder / "run", folder / f"out{file.suffix}"
            learning = measured("learn", file, *cut, "--center", "--atoms", 128, "--out", run)
            applying = measured("apply", run, file, "--task", "denoise", *restoring, "--out", out)
        for step, (memory, seconds) in {"learn": learning, "apply": applying}.items():
            print(
                f"{gigabytes:4.1f} GB  {step}  {memory:5.2f} GB beside it  {seconds:5.0f} CPU s",
                flush=True,
            )
