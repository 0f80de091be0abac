"""Builds dist/torquewatch-VERSION-linux-ARCH.tar.gz: the program with its own Python.

Needs micromamba, mamba or conda. Fails if any binary in it needs a glibc newer than EL7's.
"""

import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
GLIBC = (2, 17)
PYTHON = "3.11"

LAUNCHER = """#!/bin/sh
# -E and -s keep the host's Python settings out; -P keeps the current folder out.
# The program learns the name that it was called by, for the files that it exports.
here=$(dirname "$(readlink -f "$0")")
exec "$here/../runtime/bin/python3" -EsPc \\
    'import sys; del sys.argv[0]; from torquewatch.cli import main; main()' "$0" "$@"
"""
UNUSED = (
    "conda-meta", "share", "man", "ssl", "sbin", "*-conda*-linux-gnu", "compiler_compat",
    "lib/tcl*", "lib/tk*", "lib/itcl*", "lib/tdbc*", "lib/thread*", "lib/libtcl*", "lib/libtk*",
    "lib/*.a", "lib/pkgconfig", "lib/terminfo", "lib/python3.*/idlelib", "lib/python3.*/tkinter",
    "lib/python3.*/ensurepip", "lib/python3.*/lib-dynload/_tkinter*",
    "lib/python3.*/site-packages/pip*", "lib/python3.*/site-packages/setuptools*",
    "lib/python3.*/site-packages/distutils-precedence.pth", "lib/python3.*/site-packages/wheel*",
    "lib/python3.*/site-packages/torquewatch-*/direct_url.json",
)  # fmt: skip


def run(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, **options)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def install(top, scratch):
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if conda is None:
        sys.exit("Building the archive needs micromamba, mamba or conda.")
    runtime, glibc = top / "runtime", ".".join(map(str, GLIBC))
    channel = ("--override-channels", "-c", "conda-forge")
    run(
        conda,
        "create",
        "-qy",
        "-p",
        scratch / "env",
        *channel,
        f"python={PYTHON}",
        "pip",
        env=os.environ | {"CONDA_OVERRIDE_GLIBC": glibc},
    )
    shutil.copytree(scratch / "env", runtime, symlinks=True)
    python, packages = runtime / "bin/python3", runtime / f"lib/python{PYTHON}/site-packages"
    run(python, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, CHECKOUT)
    old_wheels = ("--platform", f"manylinux2014_{platform.machine()}", "--only-binary", ":all:")
    run(
        python,
        "-m",
        "pip",
        "install",
        "-q",
        *old_wheels,
        "--target",
        packages,
        *scratch.glob("*.whl"),
    )
    for path in [path for pattern in UNUSED for path in runtime.glob(pattern)]:
        remove(path)
    for path in [*(runtime / "bin").iterdir(), packages / "bin"]:
        if path.name not in ("python3", f"python{PYTHON}"):
            remove(path)
    run(python, "-m", "compileall", "-qqf", "-s", top, "-x", "/tests?/", packages.parent)
    (top / "bin").mkdir()
    (top / "bin/torquewatch").write_text(LAUNCHER)
    (top / "bin/torquewatch").chmod(0o755)
    shutil.copytree(CHECKOUT / "docs", top / "docs")
    shutil.copy(CHECKOUT / "README.md", top)


def check_symbols(top):
    newest, binaries = (0,), 0
    for path in (path for path in top.rglob("*") if path.is_file() and not path.is_symlink()):
        with path.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                continue
        needs = run(
            "readelf", "--version-info", "--wide", path, capture_output=True, text=True
        ).stdout
        versions = [
            tuple(map(int, v.split("."))) for v in re.findall(r"Name: GLIBC_([\d.]+)", needs)
        ]
        if max(versions, default=(0,)) > GLIBC:
            sys.exit(f"{path.relative_to(top)} needs glibc {max(versions)}")
        newest, binaries = max([newest, *versions]), binaries + 1
    print(f"{binaries} binaries; the newest glibc that one needs is {'.'.join(map(str, newest))}")


def owned_by_root(member):
    """An armed daemon refuses rule files that others can write."""
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = member.mode & 0o755 | 0o444 | (0o111 if member.isdir() else 0)
    return member


def main():
    version = runpy.run_path(str(CHECKOUT / "torquewatch/__init__.py"))["__version__"]
    archive = CHECKOUT / f"dist/torquewatch-{version}-linux-{platform.machine()}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder) / "torquewatch"
        install(top, Path(folder))
        check_symbols(top)
        run(top / "bin/torquewatch", "demo", stdout=subprocess.DEVNULL)
        unit = run(top / "bin/torquewatch", "export", "unit", capture_output=True, text=True).stdout
        if f"ExecStart={top}/bin/torquewatch run" not in unit:
            sys.exit("the exported unit does not name the launcher")
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(top, top.name, filter=owned_by_root)
    print(f"{archive.relative_to(CHECKOUT)}: {archive.stat().st_size >> 20} MB")


if __name__ == "__main__":
    main()
