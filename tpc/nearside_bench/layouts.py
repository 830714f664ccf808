"""Tables as pyarrow writes them, in few files or many, and a query that reads all of one."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet

from .peer import quoted
from .processes import BenchError, progress
from .workloads import Query

LAYOUTS = {"large": 4, "small": 2_000}
"""With the number of files."""
CODECS = {"snappy": None, "zstd": 3, "gzip": 6}
"""With each library's own default level."""
ROW_GROUP_ROWS = 1 << 20


def dataset(table: Path) -> pyarrow.dataset.Dataset:
    if table.is_file() and table.suffix != ".parquet":
        raise BenchError(f"{table}: this case needs tables of Parquet files")
    return pyarrow.dataset.dataset(table, partitioning="hive" if table.is_dir() else None)


def file_counts(sizes: Mapping[str, int], total: int) -> dict[str, int]:
    """Files of about one size, and at least one for each table."""
    counts = {name: max(1, total * size // sum(sizes.values())) for name, size in sizes.items()}
    largest = max(sizes, key=sizes.__getitem__)
    counts[largest] = max(1, counts[largest] + total - sum(counts.values()))
    return counts


def write(table: Path, store: pyarrow.fs.FileSystem, folder: str, files: int, codec: str) -> None:
    """The rows in their order, as so many files in `folder`. It skips what is there already."""
    source = dataset(table)
    rows = source.count_rows()
    files = max(1, min(files, rows))
    paths = [f"{folder}/{number:05}.parquet" for number in range(files)]
    listed = store.get_file_info(pyarrow.fs.FileSelector(folder, allow_not_found=True))
    if not (missing := set(paths) - {entry.path for entry in listed}):
        return
    progress(f"writing {len(missing)} files in {folder}")
    is_local = isinstance(store, pyarrow.fs.LocalFileSystem)
    if is_local:
        store.create_dir(folder)

    def write_file(path: str, part: pyarrow.Table) -> None:
        # Whole or not at all, so that an interrupted run leaves no file that counts as done.
        content = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(
            part,
            content,
            row_group_size=ROW_GROUP_ROWS,
            compression=codec,
            compression_level=CODECS[codec],
            store_decimal_as_integer=True,
            store_schema=False,
        )
        partial = f"{folder}.{Path(path).stem}.partial" if is_local else path
        with store.open_output_stream(partial) as file:
            file.write(content.getvalue())
        if is_local:
            store.move(partial, path)

    sizes = [rows * (number + 1) // files - rows * number // files for number in range(files)]
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as threads:
        writing = []
        for path, part in zip(paths, _parts(source, sizes), strict=True):
            if path in missing:
                writing.append(threads.submit(write_file, path, part))
            if len(writing) >= cores:
                writing.pop(0).result()
        for each in writing:
            each.result()


def _parts(source: pyarrow.dataset.Dataset, sizes: list[int]) -> Iterator[pyarrow.Table]:
    # A row group at a time, since a scan of the whole would read ahead without bound.
    batches = (
        batch
        for file in source.get_fragments()
        for group in file.split_by_row_group()
        for batch in group.to_batches(schema=source.schema)
    )
    held = source.schema.empty_table()
    for size in sizes:
        while held.num_rows < size:
            held = pyarrow.concat_tables([held, pyarrow.Table.from_batches([next(batches)])])
        yield held.slice(0, size)
        held = held.slice(size)


def full_scan(name: str, table: Path) -> Query:
    """Needs every value of every column, and computes as little as it can."""
    types = pyarrow.types

    def totals(value: str, kind: pyarrow.DataType, length: str) -> Iterator[str]:
        if types.is_struct(kind):
            for field in kind:
                yield from totals(f"{value}[{quoted(field.name)}]", field.type, length)
        elif types.is_integer(kind):
            # A sum of hashes would overflow, and a footer has the greatest value.
            yield f"bit_xor({value})"
        elif types.is_decimal(kind) or types.is_floating(kind):
            yield f"sum({value})"
        elif types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
            yield f"sum({length}({value}))"
        else:
            yield f"count({value})" if types.is_map(kind) else f"max({value})"

    def text(length: str) -> str:
        fields = dataset(table).schema
        each = (total for it in fields for total in totals(quoted(it.name, '"'), it.type, length))
        return f"SELECT {', '.join(each)} FROM " + quoted(name, '"')

    return Query("full-scan", text("octet_length"), duckdb_sql=text("strlen"))
