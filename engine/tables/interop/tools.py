"""The other tools. Each is told to keep an empty string apart from NULL in CSV."""

import atexit
import functools
import os
import tempfile
import urllib.parse
import warnings
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyspark
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

import servers
from command import quoted


def pyarrow_csv(file, schema):
    parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
    convert = pyarrow.csv.ConvertOptions(
        column_types=schema,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    return pyarrow.csv.read_csv(file, parse_options=parse, convert_options=convert)


def pyarrow_json(file, schema):
    """pyarrow parses a date only in a cast."""
    fields = [it.with_type(pa.string()) if pa.types.is_date(it.type) else it for it in schema]
    parse = pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields))
    return pyarrow.json.read_json(file, parse_options=parse).cast(schema)


def pyarrow_partitions(folder, schema):
    """All columns but `id` are folders. pyarrow parses a decimal only in a cast."""
    keys = [
        field.with_type(pa.string()) if pa.types.is_decimal(field.type) else field
        for field in schema
        if field.name != "id"
    ]
    hive = pyarrow.dataset.partitioning(pa.schema(keys), flavor="hive")
    found = pyarrow.dataset.dataset(folder, partitioning=hive, ignore_prefixes=[])
    return found.to_table().cast(schema)


@functools.cache
def duck():
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return connection.execute("SET TimeZone = 'UTC'")


def duckdb_read(source):
    """DuckDB would give a UUID to pyarrow as text, and other readers give its 16 bytes."""
    rows = duck().sql(f"FROM {source}")
    columns = [
        f"unhex(replace({name}::TEXT, '-', '')) AS {name}" if kind == "UUID" else name
        for name, kind in zip(map(quoted, rows.columns), map(str, rows.types), strict=True)
    ]
    return rows.select(", ".join(columns)).to_arrow_table()


def duckdb_types(like):
    rows = duck().from_arrow(like)
    return dict(zip(rows.columns, map(str, rows.types), strict=True))


def duckdb_csv(file, like):
    options = f"types = {duckdb_types(like)}, allow_quoted_nulls = false"
    return duckdb_read(f"read_csv('{file}', {options})")


def duckdb_json(file, like):
    return duckdb_read(f"read_json('{file}', columns = {duckdb_types(like)})")


def duckdb_partitions(folder, like=None):
    """DuckDB escapes the name of a partition column when it writes, but leaves it so."""
    types = {} if like is None else duckdb_types(like.drop_columns("id"))
    types = {name: kind for name, kind in types.items() if kind != "VARCHAR"}
    options = f"hive_types = {types}" if types else "hive_partitioning = true"
    found = duckdb_read(f"read_parquet('{folder}/**/*.parquet', {options})")
    return found.rename_columns([urllib.parse.unquote(name) for name in found.column_names])


def lake_settings():
    """Delta tables and the catalog `lake`, both in MinIO through Hadoop's S3A."""
    s3a = {
        "endpoint": servers.ENDPOINT,
        "endpoint.region": servers.REGION,
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": servers.USER,
        "secret.key": servers.PASSWORD,
        "fast.upload.buffer": "array",
    }
    extensions = [
        "io.delta.sql.DeltaSparkSessionExtension",
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    ]
    # Spark's own come first, since the AWS SDK brings an older Netty.
    jars = [Path(pyspark.__file__).with_name("jars"), os.environ["NEARSIDE_TEST_SPARK_JARS"]]
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
        "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "spark.driver.extraClassPath": ":".join(f"{folder}/*" for folder in jars),
        "spark.sql.extensions": ",".join(extensions),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "rest",
        "spark.sql.catalog.lake.uri": servers.catalog(),
        "spark.sql.catalog.lake.io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
        "spark.sql.catalog.lake.cache-enabled": "false",
    }


@functools.cache
def spark():
    """One session for all tests, set to start and plan quickly."""
    # pyspark leaves its sockets to the garbage collector.
    warnings.filterwarnings("ignore", "unclosed <socket", ResourceWarning)
    scratch = tempfile.TemporaryDirectory()
    atexit.register(scratch.cleanup)
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    java = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC"
    java += " -Duser.timezone=UTC"
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": f"{java} -Djava.io.tmpdir={scratch.name}",
        "spark.sql.warehouse.dir": scratch.name,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000",
    }
    # Java names files in the locale's encoding.
    os.environ["LC_ALL"] = "C.UTF-8"
    session = SparkSession.builder.config(map=settings | lake_settings()).getOrCreate()
    atexit.register(session.stop)
    return session


def spark_csv(location, schema, **options):
    options |= {"header": True, "multiLine": True, "nullValue": "no such text", "mode": "FAILFAST"}
    return spark().read.csv(str(location), schema, **options).toArrow()


def spark_json(location, schema):
    return spark().read.json(str(location), schema, mode="FAILFAST").toArrow()


def spark_schema(like):
    return from_arrow_schema(like.schema, prefer_timestamp_ntz=True)
