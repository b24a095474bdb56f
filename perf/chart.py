"""Throughput against size, one line for each backend and peer."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from results import BACKENDS, MAIN_OPERATIONS, Results

PEER_STYLES = {"memcpy": "k:", "half": "k--", "byteorder": "k--"}


def draw(results: Results, cpu: str, path: Path) -> None:
    # Text as text, and the same ids on every run.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lanecast"})
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True).flatten()
    for panel, operation in zip(panels, MAIN_OPERATIONS):
        sizes = results.sizes(operation)
        for name in results.largest(operation):
            speeds = [results.at(operation, size)[name] for size in sizes]
            if name in BACKENDS:
                panel.loglog(sizes, speeds, color=f"C{BACKENDS.index(name)}", label=name)
            elif name in PEER_STYLES:
                label = name if name == "memcpy" else "half, byteorder"
                panel.loglog(sizes, speeds, PEER_STYLES[name], label=label)
        panel.set(title=operation, xlabel="values")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    for panel in panels[::3]:
        panel.set_ylabel("GB/s, read plus written")
    panels[-1].axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.suptitle(f"One thread of {cpu}")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
