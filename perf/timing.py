"""Times commands that write files."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

Command = list[str | Path]
Sample = tuple[float, float | None]


def copy_and_sync(source: Path, output: Path) -> Command:
    script = 'cp -rL --reflink=never "$0" "$1" && find "$1" -exec sync {} +'
    return ["sh", "-c", script, source, output]


def clear(output: Path) -> None:
    if output.is_dir():
        shutil.rmtree(output)
    output.unlink(missing_ok=True)
    os.sync()


def measure(command: Command, output: Path) -> Sample:
    """Seconds and peak MiB. GNU time reports the memory, as a child of Python would inherit ours."""
    clear(output)
    start = time.perf_counter()
    run = subprocess.run(["time", "-f%M", *command], capture_output=True, check=True)
    return time.perf_counter() - start, int(run.stderr.split()[-1]) / 1024


def print_medians(jobs: dict[str, Callable[[], Sample]]) -> None:
    rounds = [[job() for job in jobs.values()] for _ in range(5)]
    print("job\tseconds\tpeak MiB")
    for name, samples in zip(jobs, zip(*rounds)):
        seconds, memory = zip(*samples)
        peak = "" if None in memory else f"{max(memory):.0f}"
        print(f"{name}\t{statistics.median(seconds):.2f}\t{peak}")
