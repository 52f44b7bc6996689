"""Benchmarks compaction of 1 GB. Each run gets its own table, whose files are hard links to one cached set."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import peers
import pyarrow as pa
import pyarrow.parquet as pq
import spark_client
import tables
from harness import Bench, check_equal, deployment, report, timed
from pyiceberg.catalog.sql import SqlCatalog

ROWS, SMALL_FILES, LARGE_FILES = 41_000_000, 1_000, 40
TARGET_BYTES = 256 << 20
COLUMNS = {
    "id": pa.int64(),
    "at": pa.timestamp("us"),
    "visitor": pa.int64(),
    "page": pa.string(),
    "amount": pa.float64(),
    "token": pa.string(),
}
SCHEMA = pa.schema(
    pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})
    for number, (name, kind) in enumerate(COLUMNS.items(), 1)
)
QUERY = "SELECT count(*), sum(id), sum(visitor), count(DISTINCT page), min(token), max(amount) FROM t"
Answer = tuple[object, ...]


def made_up_rows(number: int, count: int, is_skewed: bool = False) -> pa.Table:
    """Skewed visitors and amounts follow a Pareto distribution: a few are millions of times larger than most."""
    rng, ids = np.random.default_rng(number), np.arange(count) + number * count
    pages, tokens = pa.array([f"/products/{n}" for n in range(200)]), pa.py_buffer(rng.bytes(8 * count).hex().encode())
    columns = [
        ids,
        1_700_000_000_000_000 + ids * 10_000 + rng.integers(10_000, size=count),
        (1e6 / (1 - rng.random(count))).astype(np.int64) if is_skewed else rng.integers(10**7, size=count),
        pages.take(rng.integers(len(pages), size=count)),
        1 / (1 - rng.random(count)) if is_skewed else rng.random(count),
        pa.Array.from_buffers(pa.binary(16), count, [None, tokens]).cast(pa.string()),
    ]
    return pa.table(columns, schema=SCHEMA)


def write_files(root: Path, files: int, is_skewed: bool, gigabytes: int) -> None:
    """Writes so many files for each GB. Each file is one row group."""

    def write(number: int) -> None:
        rows = made_up_rows(number, ROWS // files, is_skewed)
        pq.write_table(rows, root / f"{number}.parquet", len(rows), compression="zstd", use_dictionary=["page"])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(files * gigabytes)))


def source_files(bench: Bench, files: int, is_skewed: bool, gigabytes: int = 1) -> list[Path]:
    name = f"{'skewed' if is_skewed else 'small'}-files-{files}" + (f"-times-{gigabytes}" if gigabytes > 1 else "")
    return sorted(tables.cached(bench, name, lambda root: write_files(root, files, is_skewed, gigabytes)).iterdir())


@contextmanager
def fragmented(
    bench: Bench,
    files: int = SMALL_FILES,
    copies: int = 1,
    properties: dict[str, str] | None = None,
    is_skewed: bool = False,
    gigabytes: int = 1,
) -> Iterator[Path]:
    """Yields the folder of a path-based table db.t, written by PyIceberg, and removes it afterwards."""
    sources = source_files(bench, files, is_skewed, gigabytes)
    root = Path(tempfile.mkdtemp(prefix="compaction-", dir=bench.folder))
    try:
        catalog, folder = SqlCatalog("writer", uri=f"sqlite:///{root}/writer.db"), root / "db/t"
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", pa.schema(COLUMNS), f"file://{folder}", properties=properties or {})
        (folder / "data").mkdir()
        for copy in range(copies):
            for source in sources:
                os.link(source, folder / f"data/{copy}-{source.name}")
        table.add_files([f"file://{path}" for path in sorted(folder.glob("data/*"))])
        metadata = json.loads(table.metadata.model_dump_json()) | {"metadata-log": []}
        for path in folder.glob("metadata/*.json"):
            path.unlink()
        (folder / "metadata/v1.metadata.json").write_text(json.dumps(metadata))
        (folder / "metadata/version-hint.text").write_text("1")
        os.sync()  # So that no run waits for what an earlier one wrote.
        yield folder
    finally:
        shutil.rmtree(root)


def maintain(bench: Bench, table: Path, kind: str = "compact_small_files") -> tuple[float, float]:
    """Reports what one worker with default settings did. Returns its seconds, planning included, and its peak MiB."""
    with deployment(bench) as deployed:
        deployed.add(table)
        deployed.start_workers(1, "--allow-apply")
        deployed.scan()
        seconds, _ = timed(lambda: deployed.apply("lake", kind))
        check_equal("the plan's state", deployed.row("SELECT state, error FROM icepatrol.plans"), ("applied", None))
        counts = "SELECT predicted_files, predicted_bytes, written_files FROM icepatrol.plans"
        read, size, written = deployed.row(counts)
        report(kind, f"{seconds:.1f} s: {size / 1e9:.2f} GB in {read:,} files, and {written} written")
        return seconds, deployed.peak_mib()


def query(table: Path) -> tuple[float, Answer]:
    """Returns the time and the answer of the fastest of three runs on Trino."""
    trino = peers.Trino(table)
    return min(timed(lambda: tuple(trino.run(QUERY)[0])) for _ in range(3))


def check_merged(peer: str, files: int) -> None:
    if files > 10:
        raise SystemExit(f"{peer} left {files} files")


def with_trino(table: Path) -> tuple[float, Answer]:
    trino = peers.Trino(table)
    seconds, _ = timed(lambda: trino.run("ALTER TABLE t EXECUTE optimize"))
    check_merged("Trino", trino.files()[0])
    return seconds, tuple(trino.run(QUERY)[0])


def with_spark(table: Path) -> tuple[float, Answer]:
    spark, options = spark_client.session(table.parent.parent), f"map('target-file-size-bytes', '{TARGET_BYTES}')"
    call = f"CALL system.rewrite_data_files(table => 'db.t', options => {options})"
    seconds, _ = timed(lambda: spark.sql(call).collect())
    check_merged("Spark", spark.sql("SELECT * FROM db.t.files").count())
    return seconds, tuple(spark.sql(QUERY.replace("FROM t", "FROM db.t")).first())


def run_zamboni(table: Path, *flags: str) -> float:
    """Returns its time, which includes the start of its process, since it has no server."""
    warehouse = table.parent.parent
    catalog = SqlCatalog("local", uri=f"sqlite:///{warehouse}/catalog.db")
    catalog.create_namespace("db")
    catalog.register_table("db.t", f"file://{peers.metadata_file(table)}")
    command = [os.environ["RIG_ZAMBONI"], "compact", "db.t", "--local-warehouse", str(warehouse), "--yes"]
    # If it is killed, its spill files go with the table.
    command += ["--temp-directory", tempfile.mkdtemp(dir=warehouse), *flags]
    seconds, _ = timed(lambda: subprocess.run(command, cwd=warehouse, check=True, stdout=subprocess.DEVNULL))
    shutil.copy(catalog.load_table("db.t").metadata_location.removeprefix("file://"), peers.metadata_file(table))
    return seconds


def with_zamboni(table: Path) -> tuple[float, Answer]:
    seconds, trino = run_zamboni(table, "--target-file-size-bytes", str(TARGET_BYTES)), peers.Trino(table)
    report("files that iceberg-zamboni wrote", str(trino.files()[0]))
    return seconds, tuple(trino.run(QUERY)[0])


def against_peers(bench: Bench) -> None:
    with fragmented(bench) as table:
        before, answer_before = query(table)
        ours, memory = maintain(bench, table)
        after, answer = query(table)
    check_equal("the table before", answer, answer_before)
    report("its peak resident memory", f"{memory:.0f} MiB", "1 GiB", memory < 1024)
    report("a Trino query, before and after", f"{before:.2f} s, {after:.2f} s")

    def fastest(peer: str, compact: Callable[[Path], tuple[float, Answer]], runs: int) -> float:
        times = []
        for _ in range(runs):
            with fragmented(bench) as copy:
                seconds, theirs = compact(copy)
            check_equal(peer, answer, theirs)
            times.append(seconds)
        return min(times)

    for peer, compact in [("Trino optimize", with_trino), ("Spark's rewrite_data_files", with_spark)]:
        theirs = fastest(peer, compact, runs=2)  # The first run warms it.
        report(f"{peer}, warm", f"{theirs:.1f} s = {theirs / ours:.1f}x", "3x", theirs >= 3 * ours)
    theirs = fastest("iceberg-zamboni", with_zamboni, runs=1)
    report("iceberg-zamboni compact", f"{theirs:.1f} s = {theirs / ours:.1f}x")


def only_decode_and_copy(bench: Bench) -> float:
    """Returns the seconds in which PyArrow, on every core, decodes each large file and stores a copy of its bytes."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, ThreadPoolExecutor(2 * pa.cpu_count()) as pool:

        def copy(source: Path) -> int:
            content = source.read_bytes()
            with Path(folder, source.name).open("wb") as output:
                output.write(content)
                output.flush()
                os.fsync(output.fileno())
            file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["page"])
            return sum(map(len, file.iter_batches(8192, use_threads=False)))

        seconds, rows = timed(lambda: sum(pool.map(copy, source_files(bench, LARGE_FILES, is_skewed=False))))
    check_equal("PyArrow", ROWS, rows)
    return seconds


def large_row_groups(bench: Bench) -> None:
    """Naming the default compression level rules copying out, and changes nothing else."""
    seconds = []
    for way, properties in [("encoded again", {"write.parquet.compression-level": "3"}), ("copied", {})]:
        with fragmented(bench, LARGE_FILES, properties=properties) as table:
            before = peers.Trino(table).run(QUERY)
            took, memory = maintain(bench, table)
            check_equal("the table before", peers.Trino(table).run(QUERY), before)
        report(f"{way}: its peak resident memory", f"{memory:.0f} MiB", "1 GiB", memory < 1024)
        seconds.append(took)
    encoded, copied = seconds
    report("copying, against encoding again", f"{encoded / copied:.1f}x", "5x", encoded >= 5 * copied)
    floor = only_decode_and_copy(bench)
    report("PyArrow only decoding the files and copying their bytes", f"{floor:.1f} s = {encoded / floor:.1f}x")


def ten_gigabytes(bench: Bench) -> None:
    print(f"  the inputs are ten hard links to each of {SMALL_FILES:,} files; outputs need 10 GB of disk", flush=True)
    with fragmented(bench, copies=10) as table:
        _, memory = maintain(bench, table)
        check_equal("the table's writer", peers.Trino(table).run(QUERY)[0][0], 10 * ROWS)
    report("its peak resident memory", f"{memory:.0f} MiB", "1 GiB", memory < 1024)
