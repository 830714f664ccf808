import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

import nearside


@pytest.fixture(autouse=True)
def lake(folder):
    with nearside.connect(no_cache=True) as connection:
        connection.sql("COPY (FROM range(1000)) TO 'lake/numbers.parquet'")
        connection.sql("COPY (SELECT 1) TO 'other/one.parquet'")


def test_data_makes_tables():
    query = "SELECT count(*) FROM numbers, one"
    assert nearside.connect(["lake", Path("other")]).sql(query).fetchall() == [(1000,)]
    assert nearside.connect({"a": "other"}).sql("FROM a.one").fetchall() == [(1,)]
    assert nearside.connect(":memory:").sql("SHOW TABLES").fetchall() == []


def test_an_option_beats_a_variable(monkeypatch):
    monkeypatch.setenv("NEARSIDE_NO_CACHE", "true")
    nearside.connect(cache_dir="unused").close()
    nearside.connect(cache_dir="used", no_cache=False).close()
    assert (Path("unused").exists(), Path("used").exists()) == (False, True)


def test_a_variable_lists_the_extra_pools(monkeypatch):
    monkeypatch.setenv("NEARSIDE_EXTRA_CACHE_DIR", "second,third")
    nearside.connect(cache_dir="first", no_cache=False).close()
    assert all(Path(name).exists() for name in ("first", "second", "third"))


def test_the_memory_limit_holds():
    with pytest.raises(nearside.OperationalError) as caught:
        nearside.connect(memory_limit="16MiB").sql("CREATE TABLE t AS FROM range(100000000)")
    assert caught.value.kind == "resources_exhausted"


def test_a_confined_connection_reaches_nothing_else():
    connection, secret = nearside.connect("lake", confined_to=[]), pa.table({"n": [1]})
    assert connection.sql("SELECT count(*) FROM numbers").fetchall() == [(1000,)]
    with pytest.raises(nearside.OperationalError) as caught:
        connection.sql("FROM 'other/one.parquet'")
    assert caught.value.kind == "permission_denied"
    with pytest.raises(nearside.ProgrammingError, match="not found"):
        connection.sql("FROM secret")
    for sql in (
        "CREATE UNBOUNDED EXTERNAL TABLE pipe (n TEXT) STORED AS CSV LOCATION 'other/one.parquet'",
        "DETACH other",
    ):
        with pytest.raises(nearside.Error, match="a confined session cannot"):
            connection.sql(sql)
    assert connection.register("secret", secret).sql("FROM secret").fetchall() == [(1,)]


def test_a_storage_node_of_the_wheels_command_filters(monkeypatch):
    monkeypatch.setenv("NEARSIDE_TOKEN", "right-token")
    command = ["nearside", "storage", "--root", "lake", "--listen", "127.0.0.1:0", "--no-cache"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as node:
        try:
            line = next(it for it in node.stderr if it.startswith("listening on"))
            url = f"ndp://{line.split()[-1]}/"
            connection = nearside.connect(url, pushdown="always", no_cache=True)
            result = connection.sql("FROM numbers WHERE value % 500 = 7 ORDER BY 1")
            assert result.fetchall() == [(7,), (507,)]
            assert result.statistics.pushed_row_groups == 1
            with pytest.raises(nearside.OperationalError):
                nearside.connect(url, token="wrong-token")
            del connection, result
        finally:
            node.terminate()
    assert node.returncode == 0


@pytest.mark.parametrize(
    "option",
    [
        {"threads": 0},
        {"memory_limit": "much"},
        {"cache_size": -1},
        {"max_staleness": float("nan")},
        {"pushdown": "sometimes"},
        {"codec": "fast"},
        {"no_cache": "perhaps"},
        {"ndp": "node:1"},
        {"data": ""},
        {"catalog": ["a", "b"]},
        {"tls_ca": "missing.pem"},
        {"storage_options": "endpoint"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(nearside.ProgrammingError, match=next(iter(option))):
        nearside.connect(**option)
