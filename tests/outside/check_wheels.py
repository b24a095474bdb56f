"""Checks each wheel's tags, contents, architecture and needed libraries.

Usage: check_wheels.py FOLDER
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

GLIBC = r"lib(c|m|dl|pthread|rt|util)\.so\.\d|ld-linux.*|libgcc_s\.so\.1"
MACOS = r"/usr/lib/lib(System\.B|iconv\.2|charset\.1)\.dylib"
WINDOWS = r"(python3|(kernel|advapi|ws2_)32|ntdll|msvcrt|userenv|bcryptprimitives|api-ms-.*)\.dll"
# By a wheel's platform tag: LLVM's name for its architecture, and the libraries that its system has.
PLATFORMS = {
    "manylinux2014_x86_64.manylinux_2_17_x86_64": ("x86_64", GLIBC),
    "manylinux2014_aarch64.manylinux_2_17_aarch64": ("aarch64", GLIBC),
    "macosx_10_12_x86_64": ("x86_64", MACOS),
    "macosx_11_0_arm64": ("aarch64", MACOS),
    "win_amd64": ("x86_64", WINDOWS),
}
FILES = ["lanecast/__main__.py", "_native.pyi", "py.typed", "entry_points.txt", "LICENSE-MIT"]


def describe(module: str, *options: str) -> str:
    return subprocess.check_output(["llvm-readobj-22", *options, module], text=True)


def check_module(module: str, platform: str) -> list[str]:
    """Returns the libraries that it needs."""
    arch, allowed = PLATFORMS[platform]
    about = describe(module, "--needed-libs")
    assert f"Arch: {arch}\n" in about, about
    [listed] = re.findall(r"NeededLibraries \[(.*?)\]", about, re.DOTALL)
    # A library for macOS lists its own name too.
    needed = sorted({name for name in listed.split() if "lanecast" not in name})
    assert needed and all(re.fullmatch(allowed, name, re.IGNORECASE) for name in needed), needed
    if platform.startswith("manylinux"):
        versions = re.findall(r"GLIBC_2\.(\d+)", describe(module, "--version-info"))
        assert max(map(int, versions)) <= 17, versions
    elif platform.startswith("macosx"):
        [oldest] = re.findall(r" Version: (\d+)\.(\d+)", describe(module, "--macho-version-min"))
        assert list(oldest) == platform.split("_")[1:3], f"{platform} needs macOS {oldest}"
    return needed


def main(folder: str) -> None:
    assert len(list(Path(folder).glob("*.whl"))) == len(PLATFORMS)
    for platform in PLATFORMS:
        [path] = Path(folder).glob(f"lanecast-*-cp310-abi3-{platform}.whl")
        with zipfile.ZipFile(path) as wheel, tempfile.TemporaryDirectory() as scratch:
            names = wheel.namelist()
            assert all(any(name.endswith(file) for name in names) for file in FILES), names
            [record] = (wheel.read(name).decode() for name in names if name.endswith("/WHEEL"))
            tags = re.findall(r"Tag: cp310-abi3-(\S+)", record)
            assert sorted(tags) == platform.split("."), record
            [module] = (name for name in names if name.endswith((".so", ".pyd", ".dll", ".dylib")))
            needed = check_module(wheel.extract(module, scratch), platform)
        print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, needs {' '.join(needed)}")


main(*sys.argv[1:])
