"""Packages an icepatrol binary and its DuckDB library as an archive and as a wheel. Run it through scripts/dist.sh.

In both, the binary finds the library by a relative path, so they work wherever they are put.
"""

import argparse
import base64
import hashlib
import platform
import re
import subprocess
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# The library is not under lib, which `pip install --target` leaves out.
BINARY, LIBRARY = "bin/icepatrol", "libexec/icepatrol/libduckdb.so"
LICENSES = {"LICENSE": ROOT / "LICENSE"} | {file.name: file for file in sorted(HERE.glob("LICENSE-*"))}

# The libraries that every manylinux system has.
SYSTEM_LIBRARY = re.compile(r"(ld-linux-[\w-]+|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+))\.so\.\d+")
# For manylinux_2_N, the highest X of libstdc++'s GLIBCXX_3.4.X that it has.
GLIBCXX_OF_MANYLINUX = {17: 19, 24: 22, 27: 24, 31: 28, 34: 29, 35: 30, 39: 33}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_relocatable(binary: Path, copy: Path) -> None:
    """Copies a binary without its symbols, and without the path at which the build found DuckDB."""
    run("strip", "-o", copy, binary)
    run("patchelf", "--set-rpath", f"$ORIGIN/../{Path(LIBRARY).parent}", copy)


def platform_tag(files: list[Path]) -> str:
    """The tag of the oldest Linux that has the libraries and symbol versions which the files need."""
    headers = run("objdump", "--private-headers", *files)
    machine = platform.machine()
    glibc = max(map(int, re.findall(r"\bGLIBC_2\.(\d+)", headers)), default=0)
    glibcxx = max(map(int, re.findall(r"\bGLIBCXX_3\.4\.(\d+)", headers)), default=0)
    with_glibcxx = [minor for minor, highest in GLIBCXX_OF_MANYLINUX.items() if highest >= glibcxx]
    needed = set(re.findall(r"NEEDED +(\S+)", headers)) - {Path(LIBRARY).name}
    if not (glibc and with_glibcxx and all(SYSTEM_LIBRARY.fullmatch(name) for name in needed)):
        return f"linux_{machine}"  # It promises only that it runs where it was built.
    return f"manylinux_2_{max(glibc, min(with_glibcxx))}_{machine}"


def write_archive(files: dict[str, Path], version: str, folder: Path, level: int) -> Path:
    name = f"icepatrol-{version}-linux-{platform.machine()}"
    path = folder / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=level, dereference=True) as archive:
        for inside, file in (files | LICENSES | {"README.md": ROOT / "README.md"}).items():
            entry = archive.gettarinfo(file, f"{name}/{inside}")
            entry.mode, entry.uid, entry.gid = 0o755 if inside == BINARY else 0o644, 0, 0
            entry.uname = entry.gname = "root"
            with file.open("rb") as content:
                archive.addfile(entry, content)
    return path


def write_wheel(files: dict[str, Path], package: dict[str, Any], folder: Path, level: int) -> Path:
    name, tag = f"icepatrol-{package['version']}", f"py3-none-{platform_tag(list(files.values()))}"
    info, script = f"{name}.dist-info", f"{name}.data/scripts/icepatrol"
    metadata = [
        "Metadata-Version: 2.4",
        "Name: icepatrol",
        f"Version: {package['version']}",
        f"Summary: {package['description']}",
        f"License-Expression: {package['license']} AND MIT AND BSD-2-Clause",
        *(f"License-File: {file}" for file in LICENSES),
        "Requires-Python: >=3.8",
        "Description-Content-Type: text/markdown",
        "",
        (ROOT / "README.md").read_text(encoding="utf-8"),
    ]
    # An installer puts `scripts` in the environment's bin, and `data` at its root.
    contents: dict[str, Path | str] = {
        **{f"icepatrol/{module.name}": module for module in sorted((HERE / "icepatrol").glob("*.py"))},
        script: files[BINARY],
        **({f"{name}.data/data/{LIBRARY}": files[LIBRARY]} if LIBRARY in files else {}),
        **{f"{info}/licenses/{inside}": file for inside, file in LICENSES.items()},
        f"{info}/METADATA": "\n".join(metadata),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: icepatrol\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    path, record = folder / f"{name}-{tag}.whl", []
    with zipfile.ZipFile(path, "w") as wheel:

        def add(inside: str, data: bytes) -> None:
            entry = zipfile.ZipInfo(inside)
            entry.external_attr = (0o100755 if inside == script else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED if level else zipfile.ZIP_STORED, level)

        for inside, content in contents.items():
            data = content.read_bytes() if isinstance(content, Path) else content.encode()
            add(inside, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record.append(f"{inside},sha256={digest},{len(data)}\n")
        add(f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]).encode())
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="dist.sh", description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="where the packages go")
    parser.add_argument("--duckdb", type=Path, required=True, help="the library that the binary was linked to")
    parser.add_argument("--no-compression", dest="level", action="store_const", const=0, default=6)
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"there is no binary at {args.binary}")
    package = tomllib.loads((ROOT / "Cargo.toml").read_text(encoding="utf-8"))["package"]

    args.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.folder) as work:
        files = {BINARY: Path(work, "icepatrol")}
        make_relocatable(args.binary, files[BINARY])
        # A build with the feature `bundled` has DuckDB inside.
        if Path(LIBRARY).name in run("patchelf", "--print-needed", files[BINARY]).split():
            if not args.duckdb.is_file():
                parser.error(f"there is no {args.duckdb}: set DUCKDB_LIB_DIR to the folder that the build used")
            files[LIBRARY] = args.duckdb
        print(write_archive(files, package["version"], args.folder, args.level))
        print(write_wheel(files, package, args.folder, args.level))


if __name__ == "__main__":
    main()
