"""`--help` and `check`, against importing the libraries that any such tool needs.

python tests/benchmarks/start_up.py
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

QUICKSTART = Path(__file__).parents[2] / "scenarios/quickstart.yaml"
COMMANDS = {
    "imports": ["-c", "import numpy, networkx, scipy.sparse, pydantic"],
    "--help": ["-m", "netsim", "--help"],
    "check": ["-m", "netsim", "check", QUICKSTART],
}


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


if __name__ == "__main__":
    turns = [[seconds(arguments) for arguments in COMMANDS.values()] for _ in range(15)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    for name, median in zip(COMMANDS, medians, strict=True):
        print(f"{name:8}{median:6.2f} s{median / medians[0]:6.2f} x")
