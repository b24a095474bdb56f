"""The matching functions and the fused sets of vLLM and SGLang, taken from their wheels.

Neither can be imported without a GPU's libraries, so only the definitions that are needed are run.
"""

import ast
import fnmatch
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any
from zipfile import ZipFile

FusedSets = dict[str, list[str]]
Matcher = Callable[[str, list[str], FusedSets], bool]

VLLM = "vllm/model_executor/layers/quantization/"
SGLANG = "sglang/srt/layers/quantization/"
# For each server, the files that define how a module is looked up in a config's list.
SOURCES = {
    "vllm": [
        f"{VLLM}{name}.py"
        for name in ("utils/config_utils", "utils/quant_utils", "compressed_tensors/utils")
    ],
    "sglang": [f"{SGLANG}{name}.py" for name in ("utils", "compressed_tensors/utils")],
}
FUNCTIONS = {"compressed-tensors": "should_ignore_layer", "fp8": "is_layer_skipped"}
PRELUDE = "from __future__ import annotations\n"


class Server:
    def __init__(self, wheels: Path, name: str) -> None:
        [wheel] = wheels.glob(f"{name}-*.whl")
        self.name, self.wheel = name, ZipFile(wheel)
        self.names: dict[str, Any] = {
            "fnmatch": fnmatch,
            "re": re,
            "MappingProxyType": MappingProxyType,
        }
        for path in SOURCES[name]:
            for node in ast.parse(self.wheel.read(path)).body:
                if isinstance(node, ast.FunctionDef | ast.Assign | ast.AnnAssign):
                    try:
                        exec(PRELUDE + ast.unparse(node), self.names)  # noqa: S102
                    except NameError:
                        continue
        paths = self.wheel.namelist()
        self.models = [self.wheel.read(path) for path in paths if re.search(r"/models/.*py$", path)]

    def matcher(self, method: str) -> Matcher:
        return self.names[FUNCTIONS[method]]  # type: ignore[no-any-return]

    def fused_sets(self, architecture: str) -> FusedSets | None:
        """Those in each file of models that defines a class of this name, or None if none does."""
        definition = re.compile(rf"^class {architecture}\(".encode(), re.MULTILINE)
        texts = [text for text in self.models if definition.search(text)]
        sets = {name: members for text in texts for name, members in mappings_in(ast.parse(text))}
        return sets if texts else None


def mappings_in(tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and "packed_modules_mapping" in ast.unparse(
            node.targets[0]
        ):
            target = node.targets[0]
            try:
                value = ast.literal_eval(node.value)
                sets = (
                    {ast.literal_eval(target.slice): value}
                    if isinstance(target, ast.Subscript)
                    else value
                )
            except ValueError:
                continue
            yield from sets.items()
