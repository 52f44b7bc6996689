"""Benchmarks maintenance of a Lance dataset of 100,000 rows after each of 200 appends of 100 rows."""

import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from harness import Bench, check_equal, deployment, report

BASE_ROWS, APPENDS, APPEND_ROWS = 100_000, 200, 100


def rows(start: int, count: int) -> pa.Table:
    vectors = np.random.default_rng(start).random(count * 16, dtype=np.float32)
    ids = range(start, start + count)
    return pa.table({"id": pa.array(ids), "vector": pa.FixedSizeListArray.from_arrays(pa.array(vectors), 16)})


def data_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in (folder / "data").iterdir())


def measure(folder: Path, maintain: Callable[[Path], None]) -> tuple[int, int, float]:
    """No version is old enough to be cleaned up, so whatever `data/` gains during maintenance was rewritten."""
    dataset = lance.write_dataset(rows(0, BASE_ROWS), folder)
    rewritten, most_fragments, seconds = 0, 1, 0.0
    for start in range(BASE_ROWS, BASE_ROWS + APPENDS * APPEND_ROWS, APPEND_ROWS):
        dataset = lance.write_dataset(rows(start, APPEND_ROWS), folder, mode="append")
        most_fragments = max(most_fragments, len(dataset.get_fragments()))
        before, began = data_bytes(folder), time.monotonic()
        maintain(folder)
        seconds += time.monotonic() - began
        rewritten += data_bytes(folder) - before
    ids = lance.dataset(folder).to_table(columns=["id"])["id"].to_pylist()
    check_equal("the dataset's writer", sorted(ids) == list(range(BASE_ROWS + APPENDS * APPEND_ROWS)), True)
    return rewritten, most_fragments, seconds


def with_pylance(folder: Path) -> None:
    dataset = lance.dataset(folder)
    dataset.optimize.compact_files()
    dataset.cleanup_old_versions(older_than=timedelta(days=7))
    dataset.optimize.optimize_indices()


def against_pylance(bench: Bench) -> None:
    """A running worker scans the dataset and applies its advice. pylance compacts, cleans up and optimizes."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as root, deployment(bench) as deployed:
        deployed.add(Path(root, "ours.lance"))
        deployed.start_workers(1, "--allow-apply")

        def with_icepatrol(_: Path) -> None:
            target = deployed.value("SELECT coalesce(min(full_name), 'lake') FROM icepatrol.table_health")
            deployed.wait(deployed.request(target, "auto"))
            deployed.apply(target)

        rewritten, fragments, seconds = measure(Path(root, "ours.lance"), with_icepatrol)
        their_rewritten, their_fragments, their_seconds = measure(Path(root, "theirs.lance"), with_pylance)
    figure = f"{seconds:.1f} s; pylance {their_seconds:.1f} s = {their_seconds / seconds:.1f}x"
    report("200 passes", figure, "1x", seconds <= their_seconds)
    figure = f"{rewritten / 2**20:,.0f} MiB; pylance {their_rewritten / 2**20:,.0f} MiB"
    report("rewritten", figure, "a twentieth", 20 * rewritten <= their_rewritten)
    report("most fragments", f"{fragments}; pylance {their_fragments}", "65", fragments <= 65)
