"""How many threads a call takes, and what they do to the process."""

import os
import sys

import numpy as np
import pytest
from support import any_bits, assert_same, run_script

import lanecast

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at the threads in /proc")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
PRELUDE = """import glob, os, time, lanecast, numpy as np
os.environ.pop("OMP_NUM_THREADS", None)
x = np.ones((4096, 2048), np.float32)
def helpers():
    time.sleep(0.2)
    tasks = glob.glob("/proc/self/task/*")
    return [task for task in tasks if open(task + "/comm").read().startswith("lanecast")]
"""


@on_linux
@pytest.mark.skipif(CORES < 2, reason="needs two cores")
@pytest.mark.parametrize(
    "call",
    [
        "lanecast.convert(x, 'f16')",
        "lanecast.convert(x[:, ::2], 'f16')",
        "lanecast.convert(x.T, 'f16', out=np.empty(x.T.shape, 'f2'))",
        "lanecast.swap_bytes(x)",
        "lanecast.decode_samples(x.view('i2'), 'i16')",
        "lanecast.encode_samples(x, 'i16')",
        "lanecast.quantize(x, 'i8', (-1, -1))",
        "lanecast.dequantize(x.view('i1'), 1.0, (-1, -1), 'f16')",
    ],
)
def test_a_large_call_takes_threads_unless_openmp_is_told_otherwise(call):
    run_script(f"""{PRELUDE}
os.environ["OMP_NUM_THREADS"] = "1,4"
{call}
assert not helpers()
del os.environ["OMP_NUM_THREADS"]
{call}
assert 0 < len(helpers()) < {CORES}""")


@on_linux
@pytest.mark.skipif(CORES < 2, reason="needs two cores")
def test_tensors_and_models_obey_pytorch(tmp_path):
    run_script(f"""{PRELUDE}
import safetensors.numpy, torch
path = {str(tmp_path / "model.safetensors")!r}
safetensors.numpy.save_file(dict(x=x), path)
torch.set_num_threads(1)
lanecast.convert(torch.from_numpy(x), "f16"), lanecast.load(path, "torch")
assert not helpers()
torch.set_num_threads(2)
lanecast.load(path, "torch")
assert len(helpers()) == 1""")


@on_linux
def test_one_core_or_a_small_array_starts_no_thread():
    run_script(f"""{PRELUDE}
for _ in range(100):
    lanecast.convert(x[:16], "f16", threads=8)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
lanecast.convert(x, "f16")
assert not helpers()""")


@on_linux
def test_idle_threads_sleep_and_a_child_gets_its_own():
    run_script(f"""{PRELUDE}
import signal, threading
def check():
    assert (lanecast.convert(x, "f16", threads=3) == 1).all()
    states = [open(task + "/stat").read().rsplit(")")[1].split()[0] for task in helpers()]
    assert states == ["S", "S"], states
check()
def convert_for_ever():
    while True:
        lanecast.convert(x[:200], "f16", threads=3)
threading.Thread(target=convert_for_ever, daemon=True).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        check()
        os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7""")


@on_linux
def test_the_child_of_a_signal_handler_finishes_the_call():
    run_script(f"""{PRELUDE}
import signal, threading
x = np.lib.stride_tricks.as_strided(np.ones(1 << 16, "f4"), (12000, 16384), (8, 8))
children = []
signal.signal(signal.SIGUSR1, lambda *_: children.append(os.fork()) or signal.alarm(60))
timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGUSR1))
timer.start()
is_right = (lanecast.convert(x, "f16", threads=2, backend="scalar").view("u2") == 0x3C00).all()
timer.join()
if children == [0]:
    os._exit(7 * int(is_right))
assert is_right and os.waitstatus_to_exitcode(os.waitpid(children[0], 0)[1]) == 7""")


@on_linux
def test_a_call_works_where_no_thread_can_be_started():
    run_script(f"""{PRELUDE}
os.environ["RUST_MIN_STACK"] = str(1 << 60)
assert (lanecast.convert(x, "f16", threads=4) == 1).all() and not helpers()""")


@pytest.mark.parametrize("block", [(1, 32), (128, 128), (-1, 1), (-1, -1), (700, -1)])
@pytest.mark.parametrize("step", [1, 2])
def test_blocks_do_not_depend_on_threads(block, step):
    x = np.random.default_rng(0).standard_normal((1501, 2080 * step), np.float32)[:, ::step]
    alone, shared = (lanecast.quantize(x, "i8", block, threads=threads) for threads in (1, 3))
    for pair in zip(shared, alone):
        assert_same(*pair)
    outs = [np.zeros((1501, 2080 * step), np.float16)[:, ::step] for _ in range(2)]
    for threads, out in zip((1, 3), outs):
        lanecast.dequantize(*alone, block, "f16", out=out, threads=threads)
    assert_same(*outs)


def test_samples_and_swaps_do_not_depend_on_threads():
    x = any_bits("f4", (3001, 2002))
    for call in (
        lambda threads: lanecast.swap_bytes(x[:, ::2], threads=threads),
        lambda threads: lanecast.decode_samples(x[:3000].view("u1"), "u24", threads=threads),
        lambda threads: lanecast.encode_samples(x.T, "i16", threads=threads),
    ):
        assert_same(call(3), call(1))
