#!/usr/bin/env python3
"""Append 100 rows to a Lance dataset of 100,000, 200 times, and maintain it after each append.

Does that once with icepatrol (`scan`, then `apply`) and once with pylance's compact, cleanup and optimize, and prints
the bytes that each rewrote, the most fragments that it left, and its time. Needs pylance. icepatrol uses the database
that it always does, and its catalog is removed afterwards.

    lance_appends.py ICEPATROL [--appends N] [--index]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

BASE_ROWS, APPEND_ROWS = 100_000, 100
TARGET_RATIO, TARGET_FRAGMENTS = 20, 65


def rows(start: int, count: int) -> pa.Table:
    vectors = np.random.default_rng(start).random(count * 16, dtype=np.float32)
    ids = range(start, start + count)
    return pa.table({"id": pa.array(ids), "vector": pa.FixedSizeListArray.from_arrays(pa.array(vectors), 16)})


def data_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in (folder / "data").iterdir())


def measure(folder: Path, maintain: Callable[[Path], None], appends: int, index: bool) -> tuple[int, int, float]:
    """No version is old enough to be cleaned up, so whatever `data/` gains during maintenance was rewritten."""
    dataset = lance.write_dataset(rows(0, BASE_ROWS), folder)
    if index:
        dataset.create_scalar_index("id", "BTREE")
    rewritten, most_fragments, seconds = 0, 1, 0.0
    for start in range(BASE_ROWS, BASE_ROWS + appends * APPEND_ROWS, APPEND_ROWS):
        dataset = lance.write_dataset(rows(start, APPEND_ROWS), folder, mode="append")
        most_fragments = max(most_fragments, len(dataset.get_fragments()))
        before, began = data_bytes(folder), time.monotonic()
        maintain(folder)
        seconds += time.monotonic() - began
        rewritten += data_bytes(folder) - before
    ids = lance.dataset(folder).to_table(columns=["id"])["id"].to_pylist()
    assert sorted(ids) == list(range(BASE_ROWS + appends * APPEND_ROWS)), "maintenance changed the rows"
    return rewritten, most_fragments, seconds


def with_pylance(folder: Path) -> None:
    dataset = lance.dataset(folder)
    dataset.optimize.compact_files()
    dataset.cleanup_old_versions(older_than=timedelta(days=7))
    dataset.optimize.optimize_indices()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("icepatrol", help="a binary built with the feature lance")
    parser.add_argument("--appends", type=int, default=200)
    parser.add_argument("--index", action="store_true", help="give the dataset a BTree index")
    args = parser.parse_args()

    def icepatrol(*words: str) -> None:
        done = subprocess.run([args.icepatrol, *words], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    with tempfile.TemporaryDirectory(prefix="lance_appends_") as root:
        catalog = Path(root).name

        def with_icepatrol(folder: Path) -> None:
            icepatrol("scan", str(folder), "--name", catalog)
            icepatrol("apply", catalog, "--yes")

        ours = measure(Path(root, "ours.lance"), with_icepatrol, args.appends, args.index)
        icepatrol("catalog", "remove", catalog)
        theirs = measure(Path(root, "theirs.lance"), with_pylance, args.appends, args.index)

    print(f"{'':<10}{'MiB rewritten':>15}{'most fragments':>16}{'seconds':>9}")
    for name, (rewritten, fragments, seconds) in {"icepatrol": ours, "pylance": theirs}.items():
        print(f"{name:<10}{rewritten / 2**20:>15,.1f}{fragments:>16}{seconds:>9.1f}")
    is_met = ours[0] * TARGET_RATIO <= theirs[0] and ours[1] <= TARGET_FRAGMENTS
    print(f"Target (1/{TARGET_RATIO} of the bytes, {TARGET_FRAGMENTS} fragments):", "met" if is_met else "MISSED")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
