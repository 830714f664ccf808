"""The benchmark's cases. A case's docstring is its description in the report."""

import json
import math
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from . import clients, codec_scans, flight_sql, planning, round_trips, variants, wheel
from .bucket import Bucket
from .cluster import Cluster
from .formats import Formats
from .growth import Growth
from .ingestion import measure_ingestion
from .lakes import Lakes
from .log_planning import PEERS, LogPlanning
from .memory import Memory
from .processes import environment, progress, run
from .programs import Programs
from .recovery import Recovery
from .results import CaseResult, Series
from .runner import Runner, fastest_by_order, fastest_of_passes, median_of_later_passes
from .scale_check import check_model
from .session import Engine
from .testbed import Testbed
from .workloads import Query

DELAY_SECONDS = 0.02
FILLING_PASSES = 2
REPEATS = 11
BASELINE_PASSES = 6
UNCACHED_PASSES = 2
POOL_SHARES = (100, 75, 50)
SHUFFLE_SEEDS = (1, 2, 3)
WIDE_JOIN_TABLES = 30
# Each step turns on one more option.
ABLATION = {
    "matcher": ("pushdown", "never", "auto"),
    "exact-filter": ("exact_node_filter", "false", "true"),
    "prefetch": ("prefetch_row_groups", "0", "8"),
    "key-filters": ("key_filters", "false", "true"),
    "aggregates": ("node_reductions", "false", "true"),
}

ENGINES = [
    "nearside",
    "nearside-minio",
    "nearside-1-thread",
    "nearside-2-threads",
    *(f"nearside-{share}" for share in POOL_SHARES),
    "nearside-2-workers",
    "nearside-2-spools",
    "nearside-no-cache",
    "nearside-unpushed",
    "nearside-loopback",
    "nearside-loopback-unpushed",
    "hyper",
    "datafusion",
    "duckdb",
    "duckdb-loaded",
    *PEERS.values(),
]


@dataclass
class Cases:
    runner: Runner
    queries: list[Query]
    warm_passes: int
    cache_size: str | None
    load_seconds: float
    scratch: Path
    """Holds the pools, and is removed after the run."""
    baseline_binary: Path | None
    memory_limit: str | None
    codec_names: Sequence[str]
    wheel_file: Path | None
    layout: str = "large"
    _warm_pool_is_filled: bool = False

    @property
    def testbed(self) -> Testbed:
        return self.runner.testbed

    def cold(self, case: CaseResult) -> None:
        """across the link, with no cache"""
        self._uncached(case, self.queries)
        on_minio = partial(self.testbed.nearside_on_minio, "--no-cache")
        self.runner.measure(case, "nearside-minio", on_minio, self.queries)
        _compare(case, ["nearside", "nearside-minio"], ["datafusion", "duckdb"])

    def delay(self, case: CaseResult) -> None:
        """as cold, with 20 ms added to each request"""
        self._uncached(case, self.queries, DELAY_SECONDS)
        _compare(case, ["nearside"], ["datafusion", "duckdb"])

    def lookup(self, case: CaseResult) -> None:
        """as cold, a few rows from all over the largest table"""
        self._uncached(case, [self.testbed.workload.lookup])
        _compare(case, ["nearside"], ["datafusion", "duckdb"])

    def pushdown(self, case: CaseResult) -> None:
        """as cold, with pushdown on and off, across the link and on loopback"""
        testbed = self.testbed
        for name, engine, passes in (
            ("nearside", testbed.nearside_on_node, 1),
            ("nearside-loopback", testbed.nearside_on_loopback, self.warm_passes),
        ):
            off = f"{name}-unpushed"
            for series, mode in ((name, "auto"), (off, "never")):
                started = partial(engine, "--no-cache", "--pushdown", mode)
                self.runner.measure(case, series, started, self.queries, passes, fastest_of_passes)
            _compare(case, [name], [off])
            case.add_worst_ratio(name, off)

    def ablation(self, case: CaseResult) -> None:
        """as cold, from no pushdown to all of it, one part at a time"""
        if not self.runner.wants("nearside"):
            return
        names = ["none", *(f"+{part}" for part in ABLATION)]
        for parts_on, name in enumerate(names):
            setup = [
                f"set nearside.{option} = {on if number < parts_on else off}"
                for number, (option, off, on) in enumerate(ABLATION.values())
            ]
            setup.append(f"set nearside.byte_matcher = {parts_on > 0}")
            engine = replace(self.testbed.nearside_on_node("--no-cache"), setup=setup)
            case.series += self.runner.run(case, name, engine, self.queries)
        _compare(case, names[1:], ["none"])

    def first(self, case: CaseResult) -> None:
        """across the link, filling an empty cache"""
        pool = self.scratch / "first"
        self.runner.measure(
            case, "nearside", partial(self._on_pool, pool, self.cache_size), self.queries
        )
        shutil.rmtree(pool, ignore_errors=True)
        self.runner.measure(
            case, "duckdb", partial(self.testbed.remote_peer, "duckdb"), self.queries
        )
        _compare(case, ["nearside"], ["duckdb"])

    def bucket(self, case: CaseResult) -> None:
        """a first pass on a bucket like S3, with no node, filling an empty cache"""
        Bucket(self.runner, self.scratch, self.layout, self.cache_size).first_pass(
            case, self.queries
        )

    def link(self, case: CaseResult) -> None:
        """as bucket, a scan of every column of the widest table"""
        Bucket(self.runner, self.scratch, self.layout, self.cache_size).full_scan(case)

    def warm(self, case: CaseResult) -> None:
        """a new process on a filled cache, and the peers on local files"""
        peers = {
            "datafusion": partial(self.testbed.local_peer, "datafusion"),
            "duckdb": partial(self.testbed.local_peer, "duckdb"),
            "duckdb-loaded": partial(self.testbed.local_peer, "duckdb", "--load"),
        }
        for name, engine in {"nearside": partial(self._warm, case), **peers}.items():
            self.runner.measure(case, name, engine, self.queries, self.warm_passes)
        _compare(case, ["nearside"], list(peers))
        _compare(case, ["nearside pass 2"], [f"{peer} pass 2" for peer in peers])
        case.add_ratio("seconds", "nearside", "nearside pass 2")
        for peer in ("datafusion", "duckdb"):
            case.add_worst_ratio("nearside", peer)
            case.add_worst_ratio("nearside pass 2", f"{peer} pass 2")
        for series in case.series:
            if series.engine == "nearside" and series.total:
                read = sum(line["storage_bytes"] for line in series.statistics.values())
                case.figures["bytes that nearside read from storage"] = read

    def baseline(self, case: CaseResult) -> None:
        """as warm, on local files, beside another build of Nearside"""
        self._beside_baseline(case, is_warm=True)

    def uncached(self, case: CaseResult) -> None:
        """as local, beside another build of Nearside"""
        self._beside_baseline(case, is_warm=False)

    def _beside_baseline(self, case: CaseResult, is_warm: bool) -> None:
        if not self.baseline_binary:
            progress(f"skipping the {case.name} case: it needs --baseline")
            return
        engines: dict[str, Engine] = {}
        for name, binary in ("nearside", self.testbed.nearside), ("baseline", self.baseline_binary):
            own_pool = _pool_options(self.scratch / name, self.cache_size)
            pool = own_pool if is_warm else ["--no-cache"]
            engines[name] = replace(self.testbed, nearside=binary).nearside_on_files(*pool)
            if is_warm:
                self._fill(case, engines[name])
        # The two take turns at each query, so that drift affects them alike.
        best = {name: Series(name, self.runner.nearside_version) for name in engines}
        runs = BASELINE_PASSES if is_warm else UNCACHED_PASSES
        for query in self.queries:
            for name, engine in engines.items():
                passes = self.runner.run(case, name, engine, [query], runs)
                if all(series.total for series in passes):
                    best[name].queries |= fastest_of_passes(passes)[0].queries
        for series in best.values():
            if len(series.queries) == len(self.queries):
                series.total = {"seconds": sum(cost["seconds"] for cost in series.queries.values())}
            case.series.append(series)
        _compare(case, ["nearside"], ["baseline"])
        case.add_worst_ratio("nearside", "baseline")

    def local(self, case: CaseResult) -> None:
        """on local files, with no cache"""
        duckdb = partial(self.testbed.local_peer, "duckdb")
        self.runner.measure(case, "nearside", self.testbed.local_nearside, self.queries)
        self.runner.measure(case, "duckdb", duckdb, self.queries)
        _compare(case, ["nearside"], ["duckdb"])

    def shuffle(self, case: CaseResult) -> None:
        """as warm, with the FROM lists as written and shuffled"""
        if not self.runner.wants("nearside"):
            return
        # The orders of a query run side by side, so that drift affects them alike.
        orders: list[tuple[str, Query]] = []
        for query in self.queries:
            seeded = [(f"seed {seed}", variants.shuffled(query, seed)) for seed in SHUFFLE_SEEDS]
            if shuffled := [(name, variant) for name, variant in seeded if variant]:
                orders += [("as written", query), *shuffled]
        if not orders:
            progress("skipping the shuffle case: no query has a FROM list to shuffle")
            return
        queries = [query for _, query in orders]
        passes = self.runner.run(case, "nearside", self._warm(case), queries, self.warm_passes)
        case.series += fastest_by_order(orders, passes)
        for seed in SHUFFLE_SEEDS:
            case.add_worst_ratio(f"seed {seed}", "as written")
        for seed in SHUFFLE_SEEDS:
            case.add_worst_ratio("as written", f"seed {seed}")
        if case.figures:
            case.figures["worst ratio, either way"] = max(case.figures.values())

    def planning(self, case: CaseResult) -> None:
        """as warm, the time to plan in a new process, with Nearside's rules and without"""
        if not self.runner.wants("nearside"):
            return
        wide = variants.wide_join(self.testbed.workload.foreign_keys, WIDE_JOIN_TABLES)
        on, off = planning.measure(self.runner, self._warm(case), [*self.queries, wide])
        case.series += [on, off]
        added = {
            name: on.queries[name]["milliseconds"] - off.queries[name]["milliseconds"]
            for name in (query.name for query in self.queries)
        }
        worst = max(added, key=added.__getitem__)
        case.figures |= {
            "ms that the rules add, median": median(added.values()),
            f"ms that the rules add, at most ({worst})": added[worst],
            f"ms to plan a {wide.name}": on.queries[wide.name]["milliseconds"],
        }

    def scan(self, case: CaseResult) -> None:
        """as warm, the median of ten runs of one scan"""
        query = self.testbed.workload.scan
        if query not in self.queries:
            progress(f"skipping the scan case: {query.name} is not among the queries")
            return
        engines = {
            "nearside": partial(self._warm, case),
            "nearside-1-thread": partial(self._warm, case, "--threads", "1"),
            "nearside-2-threads": partial(self._warm, case, "--threads", "2"),
            "duckdb": partial(self.testbed.local_peer, "duckdb"),
        }
        for name, engine in engines.items():
            self.runner.measure(case, name, engine, [query], REPEATS, median_of_later_passes)
        case.add_ratio("seconds", "duckdb", "nearside")
        case.add_ratio("seconds", "nearside-1-thread", "nearside-2-threads")

    def pool(self, case: CaseResult) -> None:
        """the size of the filled cache, and the time to open it"""
        if not self.runner.wants("nearside"):
            return
        used = self._working_set(case)
        parquet = self.testbed.workload.touched_bytes(self.queries)
        with_pool = self._start_ms(*_pool_options(self.scratch / "warm", self.cache_size))
        without_pool = self._start_ms("--no-cache")
        case.figures |= {
            "bytes in the pool": used,
            "bytes of the same columns in Parquet": parquet,
            "pool / Parquet": used / parquet,
            "ms for `select 1` with the pool": with_pool,
            "ms for `select 1` without": without_pool,
            "ms to open the pool": with_pool - without_pool,
        }

    def pressure(self, case: CaseResult) -> None:
        """as warm, with pools of 100%, 75% and 50% of the working set, and with none"""
        uncached = partial(self.testbed.nearside_on_node, "--no-cache")
        self.runner.measure(case, "nearside-no-cache", uncached, self.queries)
        pool = self.scratch / "pressure"

        def on_filled_pool(share: int) -> Engine:
            mebibytes = math.ceil(self._working_set(case) * share / 100 / 2**20)
            engine = self._on_pool(pool, f"{mebibytes}MiB")
            self._fill(case, engine)
            return engine

        for share in POOL_SHARES:
            name = f"nearside-{share}"
            self.runner.measure(case, name, partial(on_filled_pool, share), self.queries)
            shutil.rmtree(pool, ignore_errors=True)
            _compare(case, [name], ["nearside-no-cache"])

    def server(self, case: CaseResult) -> None:
        """as warm, through Flight SQL: a tiny query and a huge result"""
        if not self.runner.wants("nearside"):
            return
        self._warm(case)
        options = _pool_options(self.scratch / "warm", self.cache_size)
        command = self.testbed.flight_sql_server(*options, "--catalog", str(self.scratch / "sql"))
        with flight_sql.server(command, self.testbed.logs / "server.log") as server:
            case.figures |= flight_sql.tiny_query(server)
        with flight_sql.server(command, self.testbed.logs / "streaming-server.log") as server:
            case.figures |= flight_sql.huge_result(server, self.testbed.workload.largest.stem)

    def latency(self, case: CaseResult) -> None:
        """SELECT 1 over Flight SQL and over PostgreSQL's protocol, beside a real PostgreSQL"""
        if self.runner.wants("nearside"):
            log = self.testbed.logs / "latency-server.log"
            case.figures |= round_trips.measure(self.testbed.nearside, self.scratch, log)

    def ingest(self, case: CaseResult) -> None:
        """ten million rows through ADBC into a new table and an existing one, on local files"""
        measure_ingestion(self.runner, case, self.scratch / "ingest")

    def clients(self, case: CaseResult) -> None:
        """thirty clients that mix large and small queries, on local files with a cache"""
        if self._is_tpch(case):
            limit = self.memory_limit or "2GiB"
            clients.measure(self.runner, case, self.queries, self.load_seconds, limit, self.scratch)

    def exchange(self, case: CaseResult) -> None:
        """batches over loopback TCP, by our exchange and by datafusion-distributed's"""
        Cluster(self.runner, self.scratch).exchange(case)

    def cluster(self, case: CaseResult) -> None:
        """warm, on two workers of one thread and in one process of two; then a fourth worker"""
        if not self.runner.wants("nearside-2-workers"):
            return
        cluster = Cluster(self.runner, self.scratch)
        cluster.against_one_process(case, self.queries, self.warm_passes)
        cluster.fourth_worker(case)

    def sort(self, case: CaseResult) -> None:
        """on two workers, four times their memory limits, without a spool and with one"""
        Cluster(self.runner, self.scratch).sort(case)

    def recovery(self, case: CaseResult) -> None:
        """Q1 and Q9 on three workers, one of which is killed at 80% of the query's time"""
        if self._is_tpch(case):
            Recovery(self.runner, self.scratch).measure(case, self.queries)

    def model(self, case: CaseResult) -> None:
        """the scale model, beside 2, 4 and 8 workers behind slow links, at scale 1 at most"""
        if self._is_tpch(case) and self.runner.wants("nearside"):
            check_model(self.runner, case, self.queries)

    def formats(self, case: CaseResult) -> None:
        """the sum of every column of store_sales in six formats, locally and across the link"""
        if self.testbed.workload.largest.stem != "store_sales":
            progress("skipping the formats case: it needs --suite tpcds")
            return
        Formats(self.runner, self.scratch).formats(case)

    def codecs(self, case: CaseResult) -> None:
        """a scan of every column of the largest table, on local files with no cache"""
        codec_scans.measure(self.runner, case, self.layout, self.codec_names, self.warm_passes)

    def memory(self, case: CaseResult) -> None:
        """on local files under a memory limit, with no cache and (nearside) from an empty one"""
        Memory(self.runner, self.scratch).limited(case, self.queries, self.memory_limit or "256MiB")

    def spilling(self, case: CaseResult) -> None:
        """a join, a distinct count and a window, with no cache and a tenth of their memory"""
        if self._is_tpch(case):
            Memory(self.runner, self.scratch).spilling(case, self.warm_passes)

    def growth(self, case: CaseResult) -> None:
        """on local files with no cache, beside a tenth of the scale"""
        Growth(self.runner, self.scratch).rows(case)

    def files(self, case: CaseResult) -> None:
        """a table of 1,000 files and one of 10,000, and a part of that in MinIO"""
        Growth(self.runner, self.scratch).files(case)

    def wide(self, case: CaseResult) -> None:
        """a local file of 2,000 columns, with no cache"""
        Growth(self.runner, self.scratch).columns(case)

    def lakes(self, case: CaseResult) -> None:
        """warm, as Parquet, Delta and Iceberg, and with 1% of lineitem and orders deleted"""
        Lakes(self.runner, self.scratch, self.queries).warm(case, self.warm_passes, self.cache_size)

    def coldlakes(self, case: CaseResult) -> None:
        """as cold, the same five"""
        Lakes(self.runner, self.scratch, self.queries).cold(case)

    def logs(self, case: CaseResult) -> None:
        """the time to plan on a Delta and an Iceberg table of 100,000 files, cold and warm"""
        LogPlanning(self.runner, self.scratch).measure(case)

    def programs(self, case: CaseResult) -> None:
        """the example WebAssembly tasks at the node, and on the host across the link"""
        Programs(self.runner, self.scratch).measure(case)

    def python(self, case: CaseResult) -> None:
        """the wheel: its import, SELECT 1, and ten million rows into pandas and Polars"""
        wheel.measure(case, self.testbed.workload, self.scratch, self.wheel_file)

    def _is_tpch(self, case: CaseResult) -> bool:
        if not (is_tpch := "lineitem" in self.testbed.workload.tables):
            progress(f"skipping the {case.name} case: it needs --suite tpch")
        return is_tpch

    def _uncached(self, case: CaseResult, queries: list[Query], delay: float = 0) -> None:
        engines = {
            "nearside": partial(self.testbed.nearside_on_node, "--no-cache", delay=delay),
            "datafusion": partial(self.testbed.remote_peer, "datafusion", delay=delay),
            "duckdb": partial(self.testbed.remote_peer, "duckdb", "--no-cache", delay=delay),
        }
        for name, engine in engines.items():
            self.runner.measure(case, name, engine, queries)

    def _on_pool(self, pool: Path, size: str | None, *options: str) -> Engine:
        return self.testbed.nearside_on_node(*_pool_options(pool, size), *options)

    def _fill(self, case: CaseResult, engine: Engine) -> None:
        for number in range(1, FILLING_PASSES + 1):
            self.runner.run(case, f"filling pass {number}", engine, self.queries)

    def _warm(self, case: CaseResult, *options: str) -> Engine:
        """Nearside on a pool that is filled once a run."""
        pool = self.scratch / "warm"
        if not self._warm_pool_is_filled:
            self._fill(case, self._on_pool(pool, self.cache_size))
            self._warm_pool_is_filled = True
        return self._on_pool(pool, self.cache_size, *options)

    def _working_set(self, case: CaseResult) -> int:
        self._warm(case)
        options = ["--format", "json", *_pool_options(self.scratch / "warm", self.cache_size)]
        status = run([self.testbed.nearside, "cache", "status", *options], env=environment({}))
        return int(json.loads(status)["used"])

    def _start_ms(self, *options: str) -> float:
        def once() -> float:
            start = time.perf_counter()
            run([self.testbed.nearside, *options, "-c", "select 1"], env=environment({}))
            return (time.perf_counter() - start) * 1000

        return median(once() for _ in range(REPEATS))


CASES: dict[str, Callable[[Cases, CaseResult], None]] = {
    name: case for name, case in vars(Cases).items() if callable(case) and name[0] != "_"
}
CASES_BY_LAYOUT = ("bucket", "link", "codecs")
OWN_TABLE_CASES = ("memory", *CASES_BY_LAYOUT)


def _pool_options(pool: Path, size: str | None) -> list[str]:
    return ["--cache-dir", str(pool), *(["--cache-size", size] if size else [])]


def _compare(case: CaseResult, ours: list[str], others: list[str]) -> None:
    for engine in ours:
        for other in others:
            for quantity in ("seconds", "bytes", "requests"):
                case.add_ratio(quantity, engine, other)
