"""Fails if the Rust modules of a crate import each other in a cycle.

Siblings are compared at every level, and a module stands for all that lies below it. So `a::x`
importing `b::y` is `a` importing `b`. A name counts where it is defined, however it is re-exported.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]


def read_crate(root: Path) -> dict[Module, str]:
    """The code of each module, without comments and strings."""
    code = {}
    for file in root.rglob("*.rs"):
        parts = file.relative_to(root).with_suffix("").parts
        module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
        code[module] = re.sub(
            r"""'"'|r#".*?"#|"(?:[^"\\]|\\.)*"|//[^\n]*""", "", file.read_text(), flags=re.DOTALL
        )
    return code


def paths_in(tree: str) -> Iterator[Module]:
    """The paths of a `use` tree, such as `a::{b, c::d}`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, root: Path) -> None:
        self.code = read_crate(root)
        self.imports = {
            module: [
                path for tree in re.findall(r"\buse ([^;]+);", code) for path in paths_in(tree)
            ]
            for module, code in self.code.items()
        }

    def home(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `path` names in `module`, or None if another crate does."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.code:
            return None
        for word in path:
            if word == "crate":
                module = ()
            elif word == "super":
                module = module[:-1]
            elif (*module, word) in self.code:
                module += (word,)
            elif word != "self":
                origin = next((other for other in self.imports[module] if other[-1] == word), None)
                return self.home(module, origin) if origin and origin != path else module
        return module

    def cycles(self) -> Iterator[list[Module]]:
        graphs: defaultdict[Module, defaultdict[Module, set[Module]]] = defaultdict(
            lambda: defaultdict(set)
        )
        for module, code in self.code.items():
            code = re.sub(r"\bpub(\([^)]*\))? use [^;]+;", "", code)
            trees = re.findall(r"\buse ([^;]+);", code) + re.findall(
                r"\b(?:crate|super)(?:::\w+)+(?!\w|::)", code
            )
            for other in (self.home(module, path) for tree in trees for path in paths_in(tree)):
                for depth, (ours, theirs) in enumerate(zip(module, other or (), strict=False)):
                    if ours != theirs:
                        graphs[module[:depth]][(*module[:depth], ours)].add(
                            (*module[:depth], theirs)
                        )
                        break
        for graph in graphs.values():
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as error:
                yield error.args[1][::-1]


def main() -> None:
    faults = []
    for root in sys.argv[1:]:
        crate = Crate(Path(root))
        for cycle in crate.cycles():
            faults.append(
                f"{root}: a cycle: " + " -> ".join("::".join(module) or "crate" for module in cycle)
            )
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
