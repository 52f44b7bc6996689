"""Benchmarks clustering: its predictions, its speed and skipping beside Spark and iceberg-zamboni, and its upkeep."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import compaction
import numpy as np
import peers
import spark_client
from harness import Bench, Deployment, check_equal, deployment, report, timed
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo
from pyiceberg.table import StaticTable, Table

KEYS = {"visitor": ["visitor"], "zorder(visitor, amount)": ["visitor", "amount"]}
LOOKUPS = 100
# iceberg-zamboni goes by the size of rows in memory. With this many times the target, it writes as many files.
ZAMBONI_FACTOR = 5.25
QUERY = "SELECT count(*), sum(id), sum(visitor), min(token), max(amount) FROM iceberg_scan(?)"
Values = dict[str, list[float]]
Shares = dict[str, float]


def lookups(columns: list[str], is_skewed: bool) -> Values:
    """Returns values at evenly spaced ranks among the rows."""
    rows = compaction.made_up_rows(0, 41_000, is_skewed)
    ranks = ((np.arange(LOOKUPS) + 0.5) / LOOKUPS * len(rows)).astype(int)
    return {column: rows[column].sort().take(ranks).to_pylist() for column in columns}


def pyiceberg_shares(table: Table, values: Values) -> Shares:
    """Returns the mean share of the table's bytes that PyIceberg plans to read for a lookup in each column."""

    def size(*condition: EqualTo) -> int:
        return sum(task.file.file_size_in_bytes for task in table.scan(*condition).plan_files())

    whole = size()
    return {column: statistics.mean(size(EqualTo(column, it)) for it in own) / whole for column, own in values.items()}


def shares_of(folder: Path, values: Values) -> Shares:
    return pyiceberg_shares(StaticTable.from_metadata(peers.metadata_file(folder)), values)


def java_shares(folder: Path, values: Values) -> Shares:
    """The same for Iceberg Java's planning, which Spark uses."""
    spark = spark_client.session(folder.parent.parent)
    iceberg = spark._jvm.org.apache.iceberg
    table = iceberg.hadoop.HadoopTables(spark._jsc.hadoopConfiguration()).load(str(folder))

    def size(condition: object) -> int:
        tasks = iceberg.relocated.com.google.common.collect.Lists.newArrayList(
            table.newScan().filter(condition).planFiles()
        )
        return int(iceberg.BaseCombinedScanTask(tasks).sizeBytes()) if len(tasks) else 0

    whole, equal = size(iceberg.expressions.Expressions.alwaysTrue()), iceberg.expressions.Expressions.equal
    return {column: statistics.mean(size(equal(column, it)) for it in own) / whole for column, own in values.items()}


def check_prediction(when: str, predicted: Shares, folder: Path, values: Values) -> Shares:
    found = shares_of(folder, values), java_shares(folder, values)
    for column, share in predicted.items():
        python, java = (shares[column] for shares in found)
        is_close = all(abs(share - actual) <= actual / 5 for actual in (python, java))
        figures = f"predicted {share:.1%}, PyIceberg {python:.1%}, Spark {java:.1%}"
        report(f"a lookup in {column}, {when}", figures, "within a fifth", is_close)
    return found[0]


def answer(folder: Path) -> object:
    return peers.duck().execute(QUERY, [peers.metadata_file(folder)]).fetchone()


def predictions(deployed: Deployment, column: str) -> Shares:
    return dict(
        deployed.connection.execute(f"SELECT column_name, {column} FROM icepatrol.clustering_health").fetchall()
    )


def set_key(deployed: Deployment, key: str, target: int) -> None:
    for setting in [("cluster_by", key), ("target_file_bytes", f"{target}B")]:
        deployed.row("SELECT icepatrol.set_policy('lake', %s, %s)", *setting)


def with_icepatrol(bench: Bench, folder: Path, key: str, target: int, values: Values) -> tuple[float, Shares]:
    with deployment(bench) as deployed:
        deployed.add(folder)
        set_key(deployed, key, target)
        deployed.start_workers(1, "--allow-apply")
        deployed.scan()
        # Planning over thousands of files is slow, and before the sort every value gives the same answer.
        check_prediction(
            "before", predictions(deployed, "read_share"), folder, {it: values[it][5::30] for it in values}
        )
        predicted = predictions(deployed, "read_share_after")
        seconds, _ = timed(lambda: deployed.apply("lake", "cluster_data"))
        state, error, written = deployed.row("SELECT state, error, written_files FROM icepatrol.plans")
        check_equal("the plan's state", (state, error), ("applied", None))
        memory = deployed.peak_mib()
        report("cluster_data", f"{seconds:.1f} s, {written} files, {memory:.0f} MiB", "1 GiB", memory < 1024)
        check_equal(
            "what is left to sort", deployed.value("SELECT max(rewrite_bytes) FROM icepatrol.clustering_health"), 0
        )
    return seconds, check_prediction("after", predicted, folder, values)


def with_spark(folder: Path, key: str, target: int) -> float:
    options = f"map('rewrite-all', 'true', 'target-file-size-bytes', '{target}')"
    arguments = f"table => 'db.t', strategy => 'sort', sort_order => '{key}', options => {options}"
    spark = spark_client.session(folder.parent.parent)
    return timed(lambda: spark.sql(f"CALL system.rewrite_data_files({arguments})").collect())[0]


def with_zamboni(folder: Path, key: str, target: int) -> float:
    ordering = {"mode": "zorder", "zorder": {"columns": KEYS[key]}}
    settings = {"ordering": ordering, "target_file_size_bytes": int(target * ZAMBONI_FACTOR)}
    config = folder.parent.parent / "table-config.json"
    config.write_text(
        json.dumps({"version": 2, "warehouse": "local", "namespaces": {"db": {"tables": {"t": settings}}}})
    )
    by_column = ["--sort-by", key, "--target-file-size-bytes", str(int(target * ZAMBONI_FACTOR))]
    flags = ["--table-config", str(config)] if len(KEYS[key]) > 1 else by_column
    return compaction.run_zamboni(folder, "--rewrite-all", "--threads", str(os.cpu_count()), *flags)


def against_peers(bench: Bench, gigabytes: int = 1, target: int = 64 << 20) -> None:
    """BENCH_CASES may name some of sort, zorder, uniform, skewed, spark and zamboni. It then leaves the others out."""
    peer_runs: dict[str, Callable[[Path, str, int], float]] = {"spark": with_spark, "zamboni": with_zamboni}
    chosen = os.environ.get("BENCH_CASES", "sort zorder uniform skewed spark zamboni").split()
    for key, columns in (it for it, name in zip(KEYS.items(), ["sort", "zorder"], strict=True) if name in chosen):
        for is_skewed in (name == "skewed" for name in ["uniform", "skewed"] if name in chosen):
            print(f"  {key}, {'skewed' if is_skewed else 'uniform'}", flush=True)
            values = lookups(columns, is_skewed)
            with compaction.fragmented(bench, is_skewed=is_skewed, gigabytes=gigabytes) as folder:
                before = answer(folder)
                ours, shares = with_icepatrol(bench, folder, key, target, values)
                check_equal("the table before", answer(folder), before)
            for peer in (name for name in peer_runs if name in chosen):
                with compaction.fragmented(bench, is_skewed=is_skewed, gigabytes=gigabytes) as folder:
                    try:
                        theirs, their_shares = peer_runs[peer](folder, key, target), shares_of(folder, values)
                    except subprocess.CalledProcessError as error:
                        report(peer, f"did not finish: it ended with {error.returncode}, and -9 is a kill for memory")
                        continue
                    check_equal(peer, before, answer(folder))
                    files = peers.pyiceberg_sizes(folder)[0]
                report(peer, f"{theirs:.1f} s = {theirs / ours:.1f}x, {files} files", "2x", theirs >= 2 * ours)
                read, own = (statistics.mean(it.values()) for it in (their_shares, shares))
                report(f"a lookup after {peer}", f"{read:.1%}, against {own:.1%}", "no more", own <= read)


def ten_gigabytes(bench: Bench) -> None:
    """Its rows all differ. Copies would lie side by side after a sort, and compress to almost nothing."""
    print("  the inputs need 20 GB of disk, and a sort 55 GB more", flush=True)
    against_peers(bench, gigabytes=10, target=compaction.TARGET_BYTES)


def upkeep(bench: Bench) -> None:
    """A target of 32 MiB gives the 1 GB about as many files as the default gives 10 GB."""
    for target, is_skewed in [(256 << 20, False), (32 << 20, True)]:
        print(f"  files of {target >> 20} MiB, {'skewed' if is_skewed else 'uniform'}", flush=True)
        root = Path(tempfile.mkdtemp(prefix="upkeep-", dir=bench.folder))
        try:
            with deployment(bench) as deployed:
                twenty_appends(deployed, root, target, is_skewed)
        finally:
            shutil.rmtree(root)


def twenty_appends(deployed: Deployment, root: Path, target: int, is_skewed: bool) -> None:
    """A full sort in each round would rewrite the whole table, and leave a lookup one of its equal files to read."""
    uri, values = f"sqlite:///{root}/catalog.db", lookups(["visitor"], is_skewed)
    catalog = SqlCatalog("lake", uri=uri, warehouse=f"file://{root}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", compaction.made_up_rows(0, 1).schema)
    table.add_files([f"file://{path}" for path in compaction.source_files(deployed.bench, 1000, is_skewed)])
    deployed.add(uri)
    set_key(deployed, "visitor", target)
    deployed.start_workers(1, "--allow-apply")

    def maintain() -> int:
        deployed.scan()
        for kind in ["cluster_data", "compact_small_files"]:
            if deployed.value("SELECT EXISTS (SELECT FROM icepatrol.recommendation_feed WHERE kind = %s)", kind):
                deployed.apply("lake", kind)
        return int(deployed.value("SELECT sum(rewritten_bytes) FROM icepatrol.plans"))

    first, in_full, ratios = maintain(), 0, []
    for number in range(100, 120):
        catalog.load_table("db.t").append(compaction.made_up_rows(number, compaction.ROWS // 100, is_skewed))
        rewritten, size = maintain() - first, deployed.totals()[1]
        in_full += size
        few = {"visitor": values["visitor"][1::4]}
        ratios.append(pyiceberg_shares(catalog.load_table("db.t"), few)["visitor"] * -(-size // target))
    figure = f"{rewritten / 1e9:.2f} GB of {in_full / 1e9:.1f} = {rewritten / in_full:.1%}"
    report("rewritten in 20 rounds, against a full sort in each", figure, "a fifth", 5 * rewritten <= in_full)
    figure = f"{statistics.mean(ratios):.2f}x on average, at most {max(ratios):.2f}x"
    report("a lookup, against one after a full sort", figure, "2x in every round", max(ratios) <= 2)
