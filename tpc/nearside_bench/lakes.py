"""TPC-H as plain Parquet, Delta and Iceberg."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from . import answers, servers
from .lake_tables import FORMS, tables, without_deleted_rows
from .processes import BenchError, progress
from .results import CaseResult, Series
from .runner import Runner, fastest_of_passes
from .session import Engine, session
from .testbed import Testbed
from .workloads import Query


@dataclass
class Lakes:
    runner: Runner
    scratch: Path
    queries: Sequence[Query]

    def warm(self, case: CaseResult, passes: int, cache_size: str | None) -> None:
        if not (folders := self._prepare(case)):
            return
        pools, size = self.scratch / "lakes", ["--cache-size", cache_size] if cache_size else []
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, pools, ignore_errors=True)

            def filled(form: str) -> Engine:
                testbed = self._testbed_on(folders[form], cleanup)
                engine = testbed.nearside_on_files("--cache-dir", str(pools / form), *size)
                self.runner.run(case, f"filling {form}", engine, self._queries(form))
                return engine

            parquet = filled("parquet")
            # One format at a time, since five pools may not fit in the page cache together.
            for whole in ("delta", "iceberg"):
                plain, forms = f"parquet beside {whole}", (whole, f"{whole}-deleted")
                engines = {plain: parquet} | {form: filled(form) for form in forms}
                # The first of these passes is the second that fills.
                for form, (_, *later) in self._in_turns(case, engines, 1 + passes).items():
                    case.series += fastest_of_passes(later)
                    read = sum(line["storage_bytes"] for line in later[-1].statistics.values())
                    case.figures[f"bytes from storage in the last pass, {form}"] = read
                for form in forms:
                    case.add_ratio("seconds", form, plain)
                    case.add_worst_ratio(form, plain)
                    shutil.rmtree(pools / form)
                self.runner.save()

    def cold(self, case: CaseResult) -> None:
        for form, folder in self._prepare(case, f"ndp://{servers.OTHER_NODE_ADDRESS}").items():
            with ExitStack() as cleanup:
                engine = self._testbed_on(folder, cleanup).nearside_on_node("--no-cache")
                case.series += self.runner.run(case, form, engine, self._queries(form))
            self.runner.save()
        for quantity in ("bytes", "seconds"):
            for form in FORMS[1:]:
                case.add_ratio(quantity, form, "parquet")

    def _prepare(self, case: CaseResult, url: str = "") -> dict[str, Path]:
        """Makes the tables and the answers. Returns the folders of the forms to measure."""
        workload = self.runner.testbed.workload
        if workload.largest.stem != "lineitem":
            progress(f"skipping the {case.name} case: it needs --suite tpch")
            return {}
        folders = {form: tables(workload, form, url) for form in FORMS}
        for form in FORMS:
            self.runner.reference_answers(self._queries(form))
        return folders if self.runner.wants("nearside") else {}

    def _in_turns(
        self, case: CaseResult, engines: dict[str, Engine], passes: int
    ) -> dict[str, list[Series]]:
        """One process for each form. They take turns at each query, so that drift is shared."""
        runner = self.runner
        expected = {form: list(runner.reference_answers(self._queries(form))) for form in engines}
        measured = {
            form: [Series(form, runner.nearside_version) for _ in range(passes)] for form in engines
        }
        with ExitStack() as cleanup:
            processes = []
            for form, engine in engines.items():
                log = runner.testbed.logs / f"{case.name}-{form}.log"
                processes.append(
                    (form, cleanup.enter_context(session(engine, log, runner.timeout)))
                )
            for number in range(passes):
                progress(f"  {case.name}, pass {number + 1} of {passes}")
                for at, query in enumerate(self.queries):
                    # So that no form always follows the same one.
                    processes = [*processes[1:], processes[0]]
                    for form, process in processes:
                        try:
                            reply = process.execute(query.sql)
                        except BenchError as error:
                            raise BenchError(f"{form}: {query.name}: {error}") from error
                        if wrong := answers.difference(query.sql, expected[form][at], reply.csv):
                            case.failures.append(f"{form}: {query.name} is wrong: {wrong}")
                            continue
                        series = measured[form][number]
                        series.queries[query.name] = {"seconds": reply.seconds}
                        series.statistics[query.name] = reply.statistics
        for series in (series for each in measured.values() for series in each):
            if len(series.queries) == len(self.queries):
                series.total = {"seconds": sum(cost["seconds"] for cost in series.queries.values())}
        return measured

    def _queries(self, form: str) -> Sequence[Query]:
        if not form.endswith("-deleted"):
            return self.queries
        return [without_deleted_rows(self.runner.testbed.workload, it) for it in self.queries]

    def _testbed_on(self, folder: Path, cleanup: ExitStack) -> Testbed:
        testbed = self.runner.testbed
        return testbed.on(replace(testbed.workload, folder=folder), cleanup)
