"""What the package does to the process that it runs in, and its command."""

import doctest
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import run_script

import lanecast

COMMAND = Path(sysconfig.get_path("scripts")) / "lanecast"
ROOT = Path(__file__).parents[2]


def test_torch_is_not_imported():
    run_script("""import lanecast, numpy, sys
lanecast.convert(numpy.ones(1), "bf16")
try: lanecast.convert([1.0], "bf16")
except TypeError: assert "torch" not in sys.modules
import torch
assert lanecast.convert(torch.ones(1), "bf16").dtype == torch.bfloat16""")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory in /proc")
def test_no_input_is_copied():
    run_script("""import lanecast, numpy as np
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
def growth(call):
    open("/proc/self/clear_refs", "w").write("5")
    before = peak()
    call()
    return peak() - before
x = np.ones((4096, 8192), np.float32)
assert growth(x.copy) > x.nbytes / 2
for source in (x, x.T, x[:, ::2]):
    size = source.size * 2
    assert size / 2 < growth(lambda: lanecast.convert(source, "f16")) < size + (8 << 20)""")


def test_a_tensor_can_get_other_data_during_a_call():
    run_script("""import lanecast, torch
x, out = torch.nn.Parameter(torch.ones(1 << 24)), torch.zeros(1 << 25).half()[::2]
def replace(*_):
    x.data = torch.zeros(1)
class Out(torch.Tensor):
    def stride(self):
        replace()
        return super().stride()
assert bool((lanecast.convert(x, "f16", out=out.as_subclass(Out)) == 1).all())""")


def test_no_argument_can_free_memory_that_is_in_use():
    run_script("""import lanecast, numpy as np, pytest, torch
x, array = torch.ones(1 << 12, 1 << 12), np.ones((1 << 12, 1 << 12), np.float32)
class Rows:
    def __index__(self):
        array.resize((2, 2), refcheck=False)
        return 1
assert lanecast.quantize(array, "f8e4m3", (Rows(), 2))[0].shape == (2, 2)
class Out(torch.Tensor):
    def stride(self):
        x.untyped_storage().resize_(0)
        return super().stride()
with pytest.raises(TypeError, match="outside its storage"):
    lanecast.convert(x, "f16", out=x.half().as_subclass(Out))""")


def test_a_first_call_imports_nothing():
    run_script("""import lanecast, numpy, sys
x, imports = numpy.ones((2, 2)), []
sys.addaudithook(lambda event, details: event == "import" and imports.append(details[0]))
lanecast.swap_bytes(lanecast.convert(x, "bf16"))
lanecast.dequantize(*lanecast.quantize(x, "f8e4m3", (1, 2)), (1, 2), "bf16")
assert not imports, imports""")


@pytest.mark.parametrize("end", ["pass", "fork()"])
def test_a_fork_or_an_exit_can_come_during_a_first_call(end):
    run_script(f"""import lanecast, numpy, os, signal, threading
convert = lambda: lanecast.convert(numpy.ones(4), "bf16")
def fork():
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(convert().size)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
threading.Thread(target=convert, daemon=True).start()
{end}""")


@pytest.mark.parametrize(
    "call",
    [
        "convert(x, 'f16', out=out, backend='scalar', threads=1)",
        "convert(x, 'f16', out=out, backend='scalar', threads=2)",
        "swap_bytes(x, out=out)",
        "dequantize(codes, scales, (1, 1), 'f16', out=out)",
    ],
)
def test_a_signal_ends_a_call(call):
    """The handler raises only if it finds `out` partly written, so it must run within the call."""
    run_script(f"""from lanecast import *
import ml_dtypes, numpy as np, pytest, signal
shape = (1 << 15, 1 << 15)
x, scales, codes = (np.broadcast_to(t(1), shape) for t in (np.float16, np.float32, ml_dtypes.float8_e4m3fn))
out = np.zeros(shape, np.float16)
def handler(*_):
    if out[0, 0] != 0 and out[-1, -1] == 0:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
with pytest.raises(KeyboardInterrupt):
    {call}
assert out[-1, -1] == 0""")


@pytest.mark.parametrize(
    ("x", "rule"),
    [
        ("np.broadcast_to(np.float16(1), (1 << 14, 1 << 14))", "ocp"),
        ("np.ones((1 << 12, 1 << 13), np.float16)", "search"),
    ],
)
def test_a_signal_ends_quantize(x, rule):
    """Signals that wait for the end of a call would run the handler only once."""
    run_script(f"""import itertools, lanecast, numpy as np, pytest, signal
x, calls = {x}, itertools.count()
def handler(*_):
    if next(calls) == 2:
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
with pytest.raises(KeyboardInterrupt):
    lanecast.quantize(x, "u4x2", (1, 32), scale_rule="{rule}", backend="scalar")
signal.setitimer(signal.ITIMER_REAL, 0)""")


@pytest.mark.skipif(sys.platform != "linux", reason="reads its size in /proc")
def test_one_very_wide_row_needs_no_memory_beside_its_results():
    run_script("""import lanecast, numpy as np, resource
x = np.broadcast_to(np.float64(7), (1, 1 << 26))
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (120 << 20),) * 2)
codes, scales = lanecast.quantize(x, "u4x2", (1, -1))
back = lanecast.dequantize(codes[:, ::-1], scales, (1, -1), "f8e4m3", code="u4x2")
assert (scales.item(), codes.min(), back[0, -1]) == (1, 0xFF, 7)""")


def test_the_gil_is_released():
    """No thread is made to give up the GIL, so the other one runs only if a call does so."""
    x, go, ran = np.ones(1 << 22), threading.Event(), threading.Event()
    other, interval = (
        threading.Thread(target=lambda: (go.wait(), ran.set())),
        sys.getswitchinterval(),
    )
    other.start()
    sys.setswitchinterval(1000)
    go.set()
    has_run = any(
        lanecast.convert(x, "f16", backend="scalar").size and ran.is_set() for _ in range(100)
    )
    sys.setswitchinterval(interval)
    other.join()
    assert has_run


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
