"""Rewrites the results in docs/performance.md, and the charts, from perf/results.

With --folder, only prepares this CPU's folder of results and prints its path.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import chart
from results import BACKENDS, MAIN_OPERATIONS, Results, Speeds, read_rows

RESULTS, PAGE = Path("perf/results"), Path("docs/performance.md")
MARK = "<!-- perf/run writes everything below. -->"
L1, L2 = 2048, 32768
TARGETS_IN_L1 = {"avx512": [8, 4.5, 5, 3.5, 8], "avx2": [3, 2.3, 4, 4, 5.5]}


def prepare_folder() -> Path:
    lines = subprocess.check_output(["lscpu"], text=True, env={"LC_ALL": "C"}).splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    # Virtual machines give many models the same name.
    name = re.sub(r"\((R|TM)\)", "", cpu["Model name"]) + f" (model {cpu['Model']})"
    folder = RESULTS / re.sub(r"\W+", "-", name.lower()).strip("-")
    folder.mkdir(parents=True, exist_ok=True)
    rustc = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    peers = [f"{peer} {version(peer)}" for peer in ("numkong", "torch", "numpy", "ml_dtypes")]
    machine = {"cpu": name, "software": ", ".join([f"Rust {rustc}", *peers])}
    (folder / "machine.json").write_text(json.dumps(machine, indent=2) + "\n")
    return folder


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.2f}" if round(ratio, 2) >= target else f"**{ratio:.2f}**"


def usual_peer(speeds: Speeds) -> float:
    return next(speeds[name] for name in ("half", "byteorder", "as") if name in speeds)


def targets(results: Results) -> str:
    def row(label: str, target: float, ratios: Iterable[float]) -> list[str]:
        return [label, f"{target:g}", *(judged(ratio, target) for ratio in ratios)]

    def at(values: int, data: str = "weights") -> list[Speeds]:
        return [results.at(operation, values, data) for operation in MAIN_OPERATIONS]

    def kept(data: str) -> list[float]:
        # The swap does not look at the values, and is timed only on weights.
        return [
            (other or plain)["lanecast"] / plain["lanecast"]
            for other, plain in zip(at(L1, data), at(L1))
        ]

    def steps(speeds: Speeds) -> float:
        ladder = [speeds[name] for name in BACKENDS if name in speeds and name != "portable"]
        return min(upper / lower for lower, upper in pairwise(ladder))

    rows = []
    for backend, wanted in TARGETS_IN_L1.items():
        if backend in at(L1)[0]:
            cells = [judged(s[backend] / usual_peer(s), t) for s, t in zip(at(L1), wanted)]
            rows.append([f"2,048 values, `{backend}` ÷ peer", ", ".join(map(str, wanted)), *cells])
    huge = [results.largest(operation) for operation in MAIN_OPERATIONS]
    rows += [
        row("16 values ÷ peer", 1, (s["lanecast"] / usual_peer(s) for s in at(16))),
        row("L2 ÷ memcpy", 0.7, (s["lanecast"] / s["memcpy"] for s in at(L2))),
        row("512 MB ÷ memcpy", 0.85, (s["lanecast"] / s["memcpy"] for s in huge)),
        row("All NaN ÷ weights", 0.33, kept("NaNs")),
        row("All subnormal ÷ weights", 0.33, kept("subnormals")),
        row("Misaligned ÷ aligned", 0.6, kept("misaligned")),
        row("Least gain of a backend over the one below", 1, map(steps, at(L1))),
        row("Best ÷ `portable`", 1, (s["lanecast"] / s["portable"] for s in at(L1))),
        row(
            "`scalar` ÷ peer's software",
            1,
            (s["scalar"] / s.get("half, software", usual_peer(s)) for s in at(L1)),
        ),
    ]
    return table(["Ratio", "Target", *MAIN_OPERATIONS], rows)


def throughput(results: Results) -> str:
    backends = [name for name in BACKENDS if name in results.largest(MAIN_OPERATIONS[0])]
    rows = []
    for operation in results.operations():
        if "scalar" in results.largest(operation):
            for label, speeds in (
                ("L1", results.at(operation, L1)),
                ("L2", results.at(operation, L2)),
                ("512 MB", results.largest(operation)),
            ):
                figures = [
                    speeds["memcpy"],
                    usual_peer(speeds),
                    *(speeds[name] for name in backends),
                ]
                rows.append([operation, label, *(f"{figure:.1f}" for figure in figures)])
    return table(["GB/s", "Size", "memcpy", "peer", *backends], rows)


def other_calls(results: Results) -> str:
    rows = []

    def add(label: str, ratio: float, target: float) -> None:
        rows.append([label, f"{target:g}", judged(ratio, target)])

    for operation in results.operations():
        speeds = results.largest(operation)
        plain, subject = speeds["lanecast"], operation.split(", ")[-1]
        if operation.startswith(("calls", "in place")):
            for name, speed in speeds.items():
                if name == "two threads":
                    gain = speeds["two-thread memcpy"] / speeds["memcpy"]
                    add(f"{subject}: gain from two threads ÷ memcpy's", speed / plain / gain, 1)
                elif name != "lanecast" and "memcpy" not in name:
                    add(f"{subject}: {name} ÷ plain call", speed / plain, 0.8)
        elif operation.startswith("to a new"):
            add(f"{subject}: convert_to_vec ÷ `half`", plain / speeds["half"], 1)
        elif operation.startswith("f64") and "half" in speeds:
            add(f"{operation} ÷ `half`", plain / speeds["half"], 2)
    return table(["Ratio at 512 MB", "Target", "Measured"], rows)


def python_peers(results: Results) -> str:
    names = list(results.largest(MAIN_OPERATIONS[0]))
    rows = []
    for operation in results.operations():
        for label, size in zip(("L2", "512 MB"), results.sizes(operation)):
            speeds = results.at(operation, size)
            lead = judged(speeds["lanecast"] / max(speeds["NumKong"], speeds["PyTorch"]), 1)
            rows.append([operation, label, *(f"{speeds[name]:.1f}" for name in names), lead])
    return table(["GB/s", "Size", *names, "÷ fastest peer"], rows)


def section(folder: Path) -> list[str]:
    machine = json.loads((folder / "machine.json").read_text())
    parts = [
        f"## Results: {machine['cpu']}",
        f"{machine['software']}. A **bold** ratio misses its target.",
    ]
    if (folder / "library.tsv").exists():
        library = Results(folder / "library.tsv")
        picture = Path("charts") / f"{folder.name}.svg"
        (PAGE.parent / picture.parent).mkdir(exist_ok=True)
        chart.draw(library, machine["cpu"], PAGE.parent / picture)
        parts += [
            f"![Throughput against size]({picture})",
            targets(library),
            other_calls(library),
            throughput(library),
        ]
    if (folder / "peers.tsv").exists():
        parts.append(python_peers(Results(folder / "peers.tsv")))
    if (folder / "command.tsv").exists():
        header, *rows = read_rows(folder / "command.tsv")
        parts.append(table(header, rows))
    return parts


def main() -> None:
    if sys.argv[1:] == ["--folder"]:
        print(prepare_folder())
        return
    prose = PAGE.read_text().split(MARK)[0]
    sections = [part for folder in sorted(RESULTS.iterdir()) for part in section(folder)]
    PAGE.write_text(prose + "\n\n".join([MARK, *sections]) + "\n")


main()
