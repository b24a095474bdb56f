"""How every script here times calls and commands, and prints its table."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Call = Callable[[], object]
Command = list[str | Path]
# Seconds, and peak MiB.
Sample = tuple[float, float | None]

# Some peers write their logs to standard output, so the table gets it for itself.
TABLE = os.fdopen(os.dup(sys.stdout.fileno()), "w")
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def print_row(*cells: object) -> None:
    print(*cells, sep="\t", file=TABLE, flush=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Not in the system's temporary folder, which may be in memory."""
    with tempfile.TemporaryDirectory(dir="target") as folder:
        yield Path(folder)


def best_seconds(call: Call) -> float:
    """For data in a core's own caches, where noise can only add time."""
    repeats = 1 + int(0.002 / timeit.timeit(call, number=1))
    return min(timeit.repeat(call, number=repeats, repeat=15)) / repeats


def median_seconds(calls: Mapping[str, Call], rounds: int, repeats: int) -> dict[str, float]:
    """The contenders take turns, so that a noisy machine disturbs them alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            # The last contender's threads may still be spinning, and this one's must wake.
            time.sleep(0.02)
            samples[name].append(min(timeit.repeat(call, number=repeats, repeat=2)) / repeats)
    return {name: statistics.median(times) for name, times in samples.items()}


def seconds_to_load(load: Call) -> float:
    """The median, without the time that it takes to free a large result.

    Such calls do not take turns: a virtual machine's host takes back pages that lie free for seconds.
    """
    samples = []
    for _ in range(5):
        start = time.perf_counter()
        result = load()
        samples.append(time.perf_counter() - start)
        del result
    return statistics.median(samples)


def copy_and_sync(source: Path, output: Path) -> Command:
    script = 'cp -rL --reflink=never "$0" "$1" && find "$1" -exec sync {} +'
    return ["sh", "-c", script, source, output]


def measure(job: Command | Call, output: Path) -> Sample:
    """A job that writes `output`. GNU time reports the memory, as a child of Python would inherit ours."""
    if output.is_dir():
        shutil.rmtree(output)
    output.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    if callable(job):
        job()
        os.sync()
        return time.perf_counter() - start, None
    run = subprocess.run(["time", "-f%M", *job], capture_output=True, check=True)
    return time.perf_counter() - start, int(run.stderr.split()[-1]) / 1024


def medians(
    jobs: Mapping[str, Command | Call], output: Path, rounds: int = 5
) -> dict[str, list[str]]:
    """The median seconds and the peak MiB of each job. They take turns."""
    cells = {}
    turns = [[measure(job, output) for job in jobs.values()] for _ in range(rounds)]
    for name, samples in zip(jobs, zip(*turns)):
        seconds, memory = zip(*samples)
        cells[name] = [
            f"{statistics.median(seconds):.2f}",
            "" if None in memory else f"{max(memory):.0f}",
        ]
    return cells


def print_medians(jobs: Mapping[str, Command | Call], output: Path, rounds: int = 5) -> None:
    print_row("job", "seconds", "peak MiB")
    for name, cells in medians(jobs, output, rounds).items():
        print_row(name, *cells)
