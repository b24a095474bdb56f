"""Rewrites the results in docs/performance.md, and the charts, from perf/results.

With --keep FILE, first files that measurement under this CPU, with its commit and software.
"""

import argparse
import json
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import chart
import tables
from results import Results, read_rows

RESULTS, PAGE = Path("perf/results"), Path("docs/performance.md")
MARK = "<!-- perf/run writes everything below. -->"


def output_of(*command: str) -> str:
    return subprocess.check_output(["env", "LC_ALL=C", *command], text=True).strip()


def keep(measurement: Path) -> None:
    lines = (line.partition(":") for line in output_of("lscpu").splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    # Virtual machines give many models the same name.
    name = re.sub(r"\((R|TM)\)", "", cpu["Model name"])
    name += f" (family {cpu['CPU family']}, model {cpu['Model']})" if "CPU family" in cpu else ""
    folder = RESULTS / re.sub(r"\W+", "-", name.lower()).strip("-")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(measurement, folder)

    record = folder / "machine.json"
    commits = json.loads(record.read_text())["commits"] if record.exists() else {}
    commits[measurement.stem] = output_of("git", "rev-parse", "--short", "HEAD")
    peers = [f"{peer} {version(peer)}" for peer in ("numkong", "torch", "numpy", "ml_dtypes")]
    software = ", ".join([f"Rust {output_of('rustc', '--version').split()[1]}", *peers])
    machine = {"cpu": name, "software": software, "commits": commits}
    record.write_text(json.dumps(machine, indent=2) + "\n")
    if measurement.stem == "library":
        print(tables.worst_cells(Results(measurement)))


def section(folder: Path) -> list[str]:
    machine = json.loads((folder / "machine.json").read_text())
    parts = [f"## Results: {machine['cpu']}", f"{machine['software']}."]
    for part, commit in machine["commits"].items():
        path = folder / f"{part}.tsv"
        parts.append(f"### The {part}, at commit {commit}")
        if part == "library":
            results = Results(path)
            picture = Path("charts") / f"{folder.name}.svg"
            chart.draw(results, machine["cpu"], PAGE.parent / picture)
            parts += [
                f"![Throughput against size]({picture})",
                tables.main_ratios(results),
                tables.worst_cells(results),
                tables.options(results),
                tables.other_ratios(results),
                tables.throughput(results),
                tables.low_precision(results),
                tables.transposed(results),
            ]
        elif part == "peers":
            parts += [tables.python_peers(Results(path)), tables.python_calls(Results(path))]
        else:
            header, *rows = read_rows(path)
            parts.append(tables.table(header, rows))
    return [part for part in parts if part]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FILE")
    if measurement := parser.parse_args().keep:
        keep(measurement)
    prose = PAGE.read_text().split(MARK)[0]
    sections = [part for folder in sorted(RESULTS.iterdir()) for part in section(folder)]
    PAGE.write_text(prose + "\n\n".join([MARK, *sections]) + "\n")


main()
