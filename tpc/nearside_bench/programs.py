"""The example WebAssembly tasks at the node, and on the host across the link."""

import random
import shutil
from array import array
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pyarrow.parquet

from . import tools
from .processes import BenchError, run
from .results import CaseResult
from .runner import Runner, Stopwatch
from .session import Engine, session

TEXT_BYTES = 256 << 20
NEEDLE = "special Tiresias"
VERTICES, EDGES, STEPS = 1 << 20, 6, 20_000
REPEATS = 3


@dataclass(frozen=True)
class Example:
    module: str
    file: str
    arguments: str
    columns: str
    expected: list[str]
    """The rows, in any order, as Python computes them."""


@dataclass
class Programs:
    runner: Runner
    scratch: Path

    def measure(self, case: CaseResult) -> None:
        folder, modules = self.scratch / "programs", self.scratch / "modules"
        folder.mkdir()
        run([tools.REPOSITORY / "ndp-pushdown" / "programs" / "build", modules])
        examples = [*self._on_text(folder / "text"), _on_graph(folder / "graph")]
        with ExitStack() as cleanup:
            testbed = self.runner.testbed
            testbed = testbed.on(replace(testbed.workload, folder=folder), cleanup)
            for example in examples:
                module, seconds = modules / f"{example.module}.wasm", {}
                path = f"{testbed.node_url()}{example.file}"
                source = f"run_program('{path}', '{module}'{example.arguments})"
                size = (folder / example.file).stat().st_size
                for place, pushdown in (("node", "auto"), ("host", "never")):
                    engine = testbed.nearside_on_node("--no-cache", "--pushdown", pushdown)
                    seconds[place], moved = self._cost(engine, example, source)
                    name = f"{example.module} on the {place}"
                    case.figures[f"seconds, {name}"] = seconds[place]
                    case.figures[f"percent of the file moved, {name}"] = 100 * moved / size
                case.figures[f"{example.module}, host / node"] = seconds["host"] / seconds["node"]
        shutil.rmtree(folder)

    def _cost(self, engine: Engine, example: Example, source: str) -> tuple[float, float]:
        """The median time, and the most bytes, which include the module's."""
        costs = []
        log = self.runner.testbed.logs / "programs.log"
        with session(engine, log, self.runner.timeout) as process:
            process.execute("SELECT 1")
            for _ in range(REPEATS):
                stopwatch = Stopwatch(engine.meters)
                reply = process.execute(f"SELECT {example.columns} FROM {source}")
                costs.append((reply.seconds, stopwatch.lap()["bytes"]))
                rows = [row.replace('"', "") for row in reply.csv.splitlines()[1:]]
                if sorted(rows) != sorted(example.expected):
                    raise BenchError(f"the rows of {source} are wrong")
        return median(seconds for seconds, _ in costs), max(moved for _, moved in costs)

    def _on_text(self, file: Path) -> list[Example]:
        """The text is the strings of the largest table's last column, a line each."""
        table = pyarrow.parquet.ParquetFile(self.runner.testbed.workload.largest)
        counts: Counter[str] = Counter()
        with file.open("w") as out:
            for batch in table.iter_batches(columns=table.schema_arrow.names[-1:]):
                lines = "".join(f"{value}\n" for value in batch.column(0).to_pylist())
                counts.update(lines.split())
                out.write(lines)
                if out.tell() >= TEXT_BYTES:
                    break
        text, places = file.read_bytes(), [-1]
        while (place := text.find(NEEDLE.encode(), places[-1] + 1)) >= 0:
            places.append(place)
        words = [f"{word},{count}" for word, count in counts.items()]
        return [
            Example("search", file.name, f", '{NEEDLE}'", "position", list(map(str, places[1:]))),
            Example("wordcount", file.name, "", "word, count", words),
        ]


def _on_graph(file: Path) -> Example:
    generator, width = random.Random(10), 2 + EDGES
    words = array("q")
    for vertex in range(VERTICES):
        targets = (8 * width * generator.randrange(VERTICES) for _ in range(EDGES))
        words.extend((vertex, EDGES, *targets))
    file.write_bytes(words.tobytes())
    position, walk = 0, []
    for step in range(STEPS):
        walk.append(f"{step},{words[position // 8]}")
        position = words[position // 8 + 2 + step % EDGES]
    return Example("chase", file.name, f", 0, {STEPS}", "step, value", walk)
