"""Rewrites the page in each folder of perf/results, from the measurements in it.

With --keep FILE, first files that measurement under this CPU, with its commit and software.
"""

import argparse
import json
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import tables
from results import Results, read_rows

RESULTS = Path("perf/results")
# By family and model, since virtual machines give many CPUs the same name.
CPU_NAMES = {
    ("25", "1"): "Zen 3",
    ("25", "17"): "Zen 4",
    ("26", "2"): "Zen 5",
    ("6", "85"): "Skylake",
    ("6", "143"): "Sapphire Rapids",
    ("6", "207"): "Emerald Rapids",
}
TITLES = {
    "library": "The Rust library",
    "peers": "Python, beside other packages",
    "command": "The command on plain files",
    "checkpoints": "Quantising and dequantising 1,342 MB of bf16",
    "containers": "The command on PyTorch's files, .npz and GGUF",
    "loading": "Loading a model",
    "integers": "Dequantising integers to 1.3 GB, and reading one weight",
    "ggml": "ggml's blocks, in billions of values a second on one thread",
}
ABOUT = (
    "`perf/run` writes this page from the files beside it. An empty cell was not measured."
    " [Performance](../../../docs/performance.md#method) explains the method and the terms."
)
WORST_SIZES = (
    "The next table compares the default backend with the best other one, at the default's worst"
    " of about twenty sizes. Where two backends share a loop, it shows only noise."
)


def output_of(*command: str) -> str:
    return subprocess.check_output(["env", "LC_ALL=C", *command], text=True).strip()


def keep(measurement: Path) -> None:
    lines = (line.partition(":") for line in output_of("lscpu").splitlines())
    about = {key.strip(): value.strip() for key, _, value in lines}
    family, model = about.get("CPU family", ""), about["Model"]
    cpu = re.sub(r"\((R|TM)\)", "", about["Model name"])
    cpu += f" (family {family}, model {model})" if family else ""
    name = CPU_NAMES.get((family, model), cpu)
    folder = RESULTS / re.sub(r"\W+", "-", name.lower()).strip("-")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(measurement, folder)

    record = folder / "machine.json"
    commits = json.loads(record.read_text())["commits"] if record.exists() else {}
    commits[measurement.stem] = output_of("git", "rev-parse", "--short", "HEAD")
    peers = [f"{peer} {version(peer)}" for peer in ("numkong", "torch", "numpy", "ml_dtypes")]
    software = ", ".join([f"Rust {output_of('rustc', '--version').split()[1]}", *peers])
    machine = {"name": name, "cpu": cpu, "software": software, "commits": commits}
    record.write_text(json.dumps(machine, indent=2) + "\n")
    if measurement.stem == "library":
        shutil.copy(measurement.with_name("chart.svg"), folder)
        print(tables.worst_cells(Results(measurement)))


def section(path: Path) -> list[str]:
    if path.stem == "library":
        results = Results(path)
        return [
            "![Throughput against size](chart.svg)",
            tables.main_ratios(results),
            WORST_SIZES,
            tables.worst_cells(results),
            tables.options(results),
            tables.other_ratios(results),
            tables.throughput(results),
            tables.low_precision(results),
            tables.transposed(results),
        ]
    if path.stem == "peers":
        return [tables.python_peers(Results(path)), tables.python_calls(Results(path))]
    header, *rows = read_rows(path)
    return [tables.table(header, rows)]


def write_page(folder: Path) -> None:
    machine = json.loads((folder / "machine.json").read_text())
    parts = [
        f"# {machine['name']}",
        f"The CPU calls itself {machine['cpu']}. The software is {machine['software']}.",
        ABOUT,
    ]
    for part in filter(machine["commits"].get, TITLES):
        parts += [f"## {TITLES[part]}", f"Measured at commit {machine['commits'][part]}."]
        parts += section(folder / f"{part}.tsv")
    (folder / "README.md").write_text("\n\n".join(filter(None, parts)) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FILE")
    if measurement := parser.parse_args().keep:
        keep(measurement)
    for folder in RESULTS.iterdir():
        write_page(folder)


main()
