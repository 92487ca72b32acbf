"""The memory and CPU time that `netsim learn` and `apply` take for large files of two sizes.

python tests/benchmarks/large_file.py [GB [SUFFIX...]]    Linux only; 2 GB and a tenth, of all

The pages of a mapped file count as resident, though the system can drop them at any time. So the
figure is the peak of all other resident memory, read every 10 ms, from start to stored result.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import edfio
import h5py
import nibabel
import numpy as np
import psutil
import soundfile
import tifffile
from scipy.ndimage import gaussian_filter

LEADS = 8
MODEL = ("--atoms", 16)  # a small one, so that reading and writing show in the time


def smooth(shape, width):
    """With noise of a tenth of its deviation, which is 1,000."""
    rng = np.random.default_rng(1)
    clean = gaussian_filter(rng.normal(size=shape), width, mode="wrap")
    return rng.normal(1000 * clean / clean.std(), 100)


def nifti(path, slab, count):
    header = nibabel.Nifti1Header()
    header.set_data_shape((512, 512, len(slab) * count))
    with path.open("wb") as file:
        header.write_to(file)
        file.seek(header.get_data_offset())
        file.writelines([slab] * count)


def npy(path, slab, count):
    stored = np.lib.format.open_memmap(path, "w+", slab.dtype, (len(slab) * count, 512, 512))
    stored.reshape(count, *slab.shape)[:] = slab


def hdf5(path, slab, count):
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("scan", (len(slab) * count, 512, 512), slab.dtype)
        for first in range(0, len(stored), len(slab)):
            stored[first : first + len(slab)] = slab


def tiff(path, slab, count):
    shape = (len(slab) * count, 512, 512)
    tifffile.imwrite(path, iter([*slab] * count), shape=shape, dtype=slab.dtype)


def wfdb(path, block, count):
    with path.with_suffix(".dat").open("wb") as file:
        file.writelines([block] * count)
    leads = [f"large.dat 16 32768/mV 16 0 0 0 0 e{number}" for number in range(LEADS)]
    path.write_text("\n".join([f"large {LEADS} 512 {count * len(block)}", *leads]))


def edf(path, block, count):
    """The data records of one block, again and again."""
    signals = [edfio.EdfSignal(own / 2**15, 512, physical_range=(-1, 1)) for own in block.T]
    (part := edfio.Edf(signals)).write(path)
    content, start = path.read_bytes(), part.bytes_in_header_record
    header = content[:236] + b"%-8d" % (part.num_data_records * count) + content[244:start]
    with path.open("wb") as file:
        file.writelines([header, *[content[start:]] * count])


def wav(path, block, count):
    with soundfile.SoundFile(path, "w", 512, LEADS, "PCM_16") as file:
        for _ in range(count):
            file.write(block)


VOLUMES = {".nii": nifti, ".npy": npy, ".h5": hdf5, ".tif": tiff}  # slices of 512 by 512 floats
SIGNALS = {".hea": wfdb, ".edf": edf, ".wav": wav}  # leads of 16 bits


def made(path, size):
    """Returns the options that cut it, with no overlap."""
    if path.suffix in VOLUMES:
        piece = smooth((16, 512, 512), 2).astype("f4")
        cut = ["--patch", "4x4x4", "--hop", 4]
    else:
        piece = smooth((2**19, LEADS), (6, 0)).astype("<i2")
        cut = ["--window", 64, "--hop", 64]
    (VOLUMES | SIGNALS)[path.suffix](path, piece, round(size / piece.nbytes))
    return cut


def measured(*arguments):
    """Gigabytes beside the mapping, and seconds."""
    peak, before = 0, resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "netsim", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
    assert process.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return peak / 1e9, sum(after[:2]) - sum(before[:2])


def steps(suffix, gigabytes):
    with tempfile.TemporaryDirectory() as folder:
        file, run, out = (Path(folder, name) for name in (f"large{suffix}", "run", f"out{suffix}"))
        cut = made(file, gigabytes * 1e9)
        restoring = ["--task", "denoise", "--sparsity", 3, *cut[-2:]]
        return {
            "learn": measured("learn", file, *cut, "--center", *MODEL, "--out", run),
            "apply": measured("apply", run, file, *restoring, "--out", out),
        }


if __name__ == "__main__":
    largest = float(sys.argv[1]) if sys.argv[1:] else 2
    for suffix in sys.argv[2:] or VOLUMES | SIGNALS:
        small, large = steps(suffix, largest / 10), steps(suffix, largest)
        for step, (memory, seconds) in large.items():
            print(
                f"{suffix:4}  {step}  {memory:4.2f} GB beside it  {seconds:4.0f} CPU s, "
                f"{seconds / small[step][1]:4.1f} times those of a tenth",
                flush=True,
            )
