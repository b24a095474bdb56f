"""The measurements that are kept for one CPU model."""

import csv
from collections import defaultdict
from pathlib import Path

BACKENDS = ["scalar", "portable", "sse4", "avx2", "avx512", "avx512bf16", "neon", "neonbf16"]
MAIN_OPERATIONS = ["f32 to bf16", "f32 to f16", "bf16 to f32", "f16 to f32", "32-bit swap"]
L1, L2 = 2048, 32768

Speeds = dict[str, float]


def read_rows(path: Path) -> list[list[str]]:
    with path.open() as file:
        return list(csv.reader(file, delimiter="\t"))


class Results:
    """GB/s by operation, number of values, kind of data and contender."""

    def __init__(self, path: Path) -> None:
        self.cases: dict[tuple[str, int, str], Speeds] = defaultdict(dict)
        for operation, values, data, contender, speed in read_rows(path)[1:]:
            self.cases[operation, int(values), data][contender] = float(speed)

    def operations(self) -> list[str]:
        return list(dict.fromkeys(operation for operation, _, _ in self.cases))

    def sizes(self, operation: str) -> list[int]:
        return sorted({values for name, values, _ in self.cases if name == operation})

    def at(self, operation: str, values: int, data: str = "weights") -> Speeds:
        return self.cases.get((operation, values, data), {})

    def largest(self, operation: str) -> Speeds:
        return self.at(operation, self.sizes(operation)[-1])

    def by_cache(self, operation: str) -> dict[str, Speeds]:
        l1, l2 = self.at(operation, L1), self.at(operation, L2)
        return {"L1": l1, "L2": l2, "512 MB": self.largest(operation)}
