"""Writes a crate that runs the unit tests in cargo's copy of `half` against lanecast-half.

Usage: borrow_half_tests.py FOLDER
"""

import json
import re
import subprocess
import sys
from pathlib import Path

MANIFEST = """[package]
name = "half-tests"
edition = "2021"

[features]
default = ["std", "alloc", "num-traits"]
std = []
alloc = []
num-traits = []

[dependencies]
half = {{ package = "lanecast-half", path = "{compat}", features = ["num-traits", "rand_distr"] }}
num-traits = "0.2"
rand = "0.9"
rand_distr = "0.5"
"""
# The items of quickcheck, which are the only ones that touch a private field.
PRIVATE = (
    r"(?ms)^    (?:#\[quickcheck\]|impl quickcheck::Arbitrary).*?^    }$|^    use quickcheck.*?$"
)
# What the tests take from the modules around them.
IMPORTS = "use half::{prelude::*}; use core::{cmp::Ordering, num::FpCategory};"


def main() -> None:
    packages = json.loads(subprocess.check_output(["cargo", "metadata", "--format-version=1"]))[
        "packages"
    ]
    folders = {package["name"]: Path(package["manifest_path"]).parent for package in packages}
    code = "#![allow(warnings)]\npub use half::{bf16, f16};\n"
    for module in ("bfloat", "binary16", "rand_distr", "slice", "vec"):
        source = (folders["half"] / f"src/{module}.rs").read_text()
        tests = re.sub(PRIVATE, "", source[source.index("\nmod test") :])
        code += f"#[cfg(test)] mod of_{module} {{ {IMPORTS} {tests} }}\n"
    crate = Path(sys.argv[1])
    (crate / "src").mkdir()
    (crate / "src/lib.rs").write_text(code)
    (crate / "Cargo.toml").write_text(MANIFEST.format(compat=folders["lanecast-half"]))


main()
