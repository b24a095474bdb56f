"""The Markdown tables of one CPU's results. A table leaves out the cases that were not timed."""

from collections.abc import Iterable
from itertools import pairwise
from math import isnan, nan

from results import BACKENDS, L1, L2, MAIN_OPERATIONS, Results, Speeds


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if lines[2:] else ""


def figure(value: float, decimals: int) -> str:
    """A NaN stands for a case that was not timed."""
    return "" if isnan(value) else f"{value:.{decimals}f}"


def ratios(label: str, values: Iterable[float]) -> list[str]:
    return [label, *(figure(value, 2) for value in values)]


def usual_peer(speeds: Speeds) -> float:
    return next(speeds[name] for name in ("half", "byteorder", "as") if name in speeds)


def backends(speeds: Speeds) -> list[str]:
    return [name for name in BACKENDS if name in speeds]


def main_ratios(results: Results) -> str:
    def at(values: int, data: str = "weights") -> list[Speeds]:
        return [results.at(operation, values, data) for operation in MAIN_OPERATIONS]

    def kept(data: str) -> list[float]:
        # The swap does not look at the values, and is timed only on weights.
        return [
            (other or plain)["lanecast"] / plain["lanecast"]
            for other, plain in zip(at(L1, data), at(L1))
        ]

    huge = [results.largest(operation) for operation in MAIN_OPERATIONS]
    names = backends(huge[0])
    rows = [
        ratios("16 values ÷ peer", (s["lanecast"] / usual_peer(s) for s in at(16))),
        ratios("L1 ÷ peer", (s["lanecast"] / usual_peer(s) for s in at(L1))),
        ratios("L2 ÷ memcpy", (s["lanecast"] / s["memcpy"] for s in at(L2))),
        ratios("512 MB ÷ memcpy", (s["lanecast"] / s["memcpy"] for s in huge)),
        ratios("L1, all NaN ÷ ordinary data", kept("NaNs")),
        ratios("L1, all subnormal ÷ ordinary data", kept("subnormals")),
        ratios("L1, misaligned ÷ aligned", kept("misaligned")),
        ratios(
            "L1, `scalar` ÷ peer's software",
            (s["scalar"] / s.get("half, software", usual_peer(s)) for s in at(L1)),
        ),
    ]
    for below, name in pairwise(names):
        gains = (s.get(name, nan) / s.get(below, nan) for s in at(L1))
        rows.append(ratios(f"L1, `{name}` ÷ `{below}`", gains))
    return table(["Ratio", *MAIN_OPERATIONS], rows)


def worst_cells(results: Results) -> str:
    """Where the default backend comes off worst against another one, from 256 values up."""

    def cell(operation: str, values: int) -> tuple[float, int, str]:
        speeds = results.at(operation, values)
        *others, default = backends(speeds)
        rival = max(others, key=speeds.__getitem__)
        return speeds[default] / speeds[rival], values, rival

    rows = []
    for operation in results.operations():
        sizes = [values for values in results.sizes(operation) if values >= 256]
        if len(sizes) > 4:
            ratio, values, rival = min(cell(operation, values) for values in sizes)
            rows.append([operation, f"{ratio:.2f}", f"`{rival}`", f"{values:,}"])
    return table(["Worst size", "Default ÷ best other", "That backend", "Values"], rows)


def options(results: Results) -> str:
    names = ["saturation", "a rounding direction", "a NaN policy", "a report"]
    rows = [
        ratios(
            f"{operation.split(', ')[1]}, {size}",
            (s.get(name, nan) / s["lanecast"] for name in names),
        )
        for operation in results.operations()
        if operation.startswith("options")
        for size, s in results.by_cache(operation).items()
    ]
    return table(["÷ the plain call", *names], rows)


def other_ratios(results: Results) -> str:
    rows = []

    def add(label: str, ratio: float) -> None:
        rows.append(ratios(label, [ratio]))

    for operation in results.operations():
        speeds = results.largest(operation)
        plain, subject = speeds.get("lanecast", nan), operation.split(", ")[-1]
        if operation.startswith(("calls", "in place")):
            for name, speed in speeds.items():
                if name == "two threads":
                    gain = speeds["two-thread memcpy"] / speeds["memcpy"]
                    add(
                        f"512 MB, {subject}: gain from two threads ÷ memcpy's", speed / plain / gain
                    )
                elif name != "lanecast" and "memcpy" not in name:
                    add(f"512 MB, {subject}: {name} ÷ plain call", speed / plain)
        elif operation.startswith("to a new"):
            add(f"512 MB, {subject}: convert_to_vec ÷ `half`", plain / speeds["half"])
        elif operation.startswith("arithmetic"):
            add(f"L1, `{subject}` on `Bf16` ÷ `half`", plain / speeds["half"])
        elif operation.startswith("one row"):
            for values in results.sizes(operation):
                speeds = results.at(operation, values)
                label = f"One row of {values:,}, {subject} ÷ a plain loop"
                add(label, speeds["lanecast"] / speeds["a plain loop"])
        elif operation.startswith("short"):
            for values in results.sizes(operation):
                speeds = results.at(operation, values, "malloc")
                add(
                    f"{values:,} values, {subject} ÷ a bare loop",
                    speeds["lanecast"] / speeds.get("a bare loop", nan),
                )
        elif operation.startswith("fields"):
            add(f"L2, fields of {subject} ÷ a loop for that record", plain / speeds["a plain loop"])
        elif operation.startswith("samples"):
            cached = results.at(operation, L2)
            for name in sorted(cached.keys() & {"lanecast", "avx2"}, reverse=True):
                way = f"f32 {subject}" if subject.startswith("to ") else f"{subject} to f32"
                label = f"L2, samples, {way}: `{name}` ÷ `byteorder` and a loop"
                add(label, cached[name] / cached["byteorder"])
        elif "as" in speeds and "portable" in speeds:
            cached = results.at(operation, L2)
            add(f"L2, {operation}: `portable` ÷ `as`", cached["portable"] / cached["as"])
    return table(["Ratio", "Measured"], rows)


def throughput(results: Results) -> str:
    names = backends(results.largest(MAIN_OPERATIONS[0]))
    rows = []
    for operation in results.operations():
        timed = results.largest(operation).keys()
        if "scalar" in timed and timed & {"half", "byteorder", "as"}:
            for size, speeds in results.by_cache(operation).items():
                figures = [
                    speeds["memcpy"],
                    usual_peer(speeds),
                    *(speeds.get(name, nan) for name in names),
                ]
                rows.append([operation, size, *(figure(speed, 1) for speed in figures)])
    return table(["GB/s", "Size", "memcpy", "peer", *names], rows)


def low_precision(results: Results) -> str:
    names = backends(results.largest(MAIN_OPERATIONS[0]))[1:]
    rows = []
    for operation in results.operations():
        if operation.startswith(("blocks", "ggml")) or "f8" in operation and "," not in operation:
            sizes = results.sizes(operation)
            cached, huge = results.at(operation, sizes[-2:][0]), results.largest(operation)
            tiny, plain = (results.at(operation, L1, data) for data in ("subnormals", "weights"))
            rows.append(
                [
                    operation.split(", ")[-1],
                    *(f"{cached[name]:.1f}" for name in names),
                    f"{huge['lanecast'] / huge['memcpy']:.2f}" if sizes[1:] else "",
                    f"{tiny['lanecast'] / plain['lanecast']:.2f}" if tiny else "",
                ]
            )
    return table(["GB/s in L2", *names, "512 MB ÷ memcpy", "subnormal ÷ ordinary data"], rows)


def transposed(results: Results) -> str:
    shapes = {"256 × 128": 256 * 128, "4,096 × 4,096": 4096 * 4096, "5,003 × 4,099": 5003 * 4099}
    rows = []
    for operation in results.operations():
        if operation.startswith("transposed"):
            speeds = (results.at(operation, values) for values in shapes.values())
            rows.append(
                ratios(operation.split(", ")[1], (s["plain"] / s["lanecast"] for s in speeds))
            )
    return table(["Time transposed ÷ plain", *shapes], rows)


def python_peers(results: Results) -> str:
    names = list(results.largest(MAIN_OPERATIONS[0]))
    rows = []
    for operation in results.operations():
        for values in [] if operation.startswith("against") else results.sizes(operation):
            speeds = results.at(operation, values)
            if values == 32:
                micros = (f"{values * 6e-3 / speeds[name]:.2f}" for name in names)
                rows.append([f"µs for a call, {operation}", "32 values", *micros, ""])
                continue
            lead = speeds["lanecast"] / max(speeds.get("NumKong", 0), speeds["PyTorch"])
            size = {1 << 16: "L2", 1 << 24: "16 million", 1 << 27: "512 MB"}[values]
            cells = (figure(speeds.get(name, nan), 1) for name in names)
            rows.append([operation.split(", ")[-1], size, *cells, f"{lead:.2f}"])
    return table(["GB/s", "Size", *names, "÷ fastest peer"], rows)


def python_calls(results: Results) -> str:
    rows = []
    for operation in results.operations():
        for values in results.sizes(operation) if operation.startswith("against") else []:
            ours, theirs = (results.at(operation, values)[name] for name in ("lanecast", "peer"))
            peer, subject = operation.removeprefix("against ").split(", ", 1)
            figures = [f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}"]
            rows.append([subject, f"{values:,}", peer, *figures])
    return table(["Call", "Values", "Peer", "lanecast, GB/s", "Peer, GB/s", "÷ peer"], rows)
