"""What the package does to the process that it runs in, and its command."""

import doctest
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import lanecast

COMMAND = Path(sysconfig.get_path("scripts")) / "lanecast"
ROOT = Path(__file__).parents[2]


def test_torch_is_not_imported():
    script = """import lanecast, numpy, sys
lanecast.convert(numpy.ones(1), "bf16")
try: lanecast.convert([1.0], "bf16")
except TypeError: assert "torch" not in sys.modules
import torch
assert lanecast.convert(torch.ones(1), "bf16").dtype == torch.bfloat16"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_input_is_copied():
    x = np.ones((1000, 1000), np.float32)
    for source in (x, x.T, x[:, ::2]):
        tracemalloc.start()
        size = lanecast.convert(source, "f16").nbytes
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert size <= peak < size + 100_000


def threads_seen(threads):
    """By a Python thread, which can look only while the GIL is released."""
    x, out = np.ones(1 << 24), np.ones(1 << 24, np.float16)
    counts, started, done = set(), threading.Event(), threading.Event()

    def watch():
        started.wait()
        while not done.wait(0.0002):
            counts.add(len(os.listdir("/proc/self/task")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    before, interval = len(os.listdir("/proc/self/task")), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    started.set()
    for _ in range(100):
        if before + threads - 1 not in counts:
            lanecast.convert(x, "f16", out=out, threads=threads, backend="scalar")
    done.set()
    sys.setswitchinterval(interval)
    watcher.join()
    return max(counts) - before + 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_gil_is_released_and_threads_work_after_a_fork():
    assert [threads_seen(1), threads_seen(3)] == [1, 3]
    if (child := os.fork()) == 0:
        try:
            os._exit(threads_seen(3))
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_the_command_is_installed(tmp_path):
    output = tmp_path / os.fsdecode(b"\xff.raw")
    arguments = [COMMAND, "convert", "-", output, "--from", "f32", "--to", "bf16"]
    subprocess.run(arguments, input=np.ones(1, "<f4").tobytes(), check=True)
    assert output.read_bytes() == b"\x80\x3f"
    assert (
        subprocess.check_output([COMMAND, "--version"], text=True)
        == f"lanecast {lanecast.__version__}\n"
    )
    assert subprocess.run([COMMAND, "convert"], check=False).returncode == 2


def test_ctrl_c_leaves_nothing(tmp_path):
    arguments = [
        COMMAND,
        "convert",
        "-",
        tmp_path / "out",
        "--format",
        "raw",
        "--from",
        "f32",
        "--to",
        "bf16",
    ]
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, **heeding) as run:
        run.stdin.write(bytes(1 << 20))
        while not os.listdir(tmp_path) and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert os.listdir(tmp_path) == []


def test_the_examples_in_the_docs():
    assert doctest.testmod(lanecast) == (0, 2)
    assert all(getattr(lanecast, name).__doc__ for name in lanecast.__all__)
    for page in ("README.md", "docs/python.md"):
        blocks = (ROOT / page).read_text().split("```python\n")[1:]
        assert blocks
        exec("".join(block.split("```")[0] for block in blocks), {})  # noqa: S102
