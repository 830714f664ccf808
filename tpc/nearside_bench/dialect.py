"""The SQL that DataFusion and DuckDB both read, and read alike."""

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.generator import Generator
from sqlglot.optimizer.scope import Scope, build_scope

from .processes import BenchError

# Aliases in Spark, keywords in DuckDB.
RESERVED = {"at", "returns"}


class PortableGenerator(Generator):
    def ordered_sql(self, expression: exp.Ordered) -> str:
        """The engines' defaults differ, so the place of NULL is always written."""
        direction = " DESC" if expression.args.get("desc") else ""
        nulls = "FIRST" if expression.args.get("nulls_first") else "LAST"
        return f"{self.sql(expression, 'this')}{direction} NULLS {nulls}"


class Portable(Dialect):
    NULL_ORDERING = "nulls_are_large"
    Generator = PortableGenerator


def parse(sql: str) -> exp.Query:
    return sqlglot.parse_one(sql, dialect=Portable).assert_is(exp.Query)


def text(query: exp.Query) -> str:
    return query.sql(dialect=Portable, pretty=True)


def sort_columns(query: exp.Query, header: list[str]) -> list[int]:
    """The result's columns that the query orders by: by position, expression or name."""
    order = query.args.get("order")
    selected = [] if query.is_star else [column.unalias() for column in query.selects]
    names = [name.lower() for name in header]
    columns = []
    for key in (ordered.this for ordered in (order.expressions if order else [])):
        if key.is_int:
            columns.append(int(key.name) - 1)
        elif key in selected:
            columns.append(selected.index(key))
        elif isinstance(key, exp.Column) and key.name.lower() in names:
            columns.append(names.index(key.name.lower()))
    return columns


def from_spark(sql: str) -> str:
    """The statement with Spark's meaning, and with one right answer under `LIMIT`."""
    query = sqlglot.parse_one(sql, dialect="spark").assert_is(exp.Query)
    _break_ties(query)
    # Children come before their parents, which may copy them.
    for node in reversed(list(query.walk())):
        if (portable := _portable(node)) is not None:
            node.replace(portable)
    return text(query)


def _portable(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.Div():
            divisor: exp.Expr = _double(node.right)
            if not (node.right.is_number and float(node.right.name)):
                divisor = exp.Nullif(this=divisor, expression=exp.Literal.number(0))
            return exp.Div(this=_double(node.left), expression=divisor)
        case exp.Cast():
            # DuckDB's cast to an integer rounds.
            truncates = node.to.is_type(*exp.DataType.INTEGER_TYPES)
            value = exp.Anonymous(this="trunc", expressions=[node.this]) if truncates else node.this
            return exp.Cast(this=value, to=node.to)
        case exp.Join() if node.kind == "CROSS":
            # The parser of Spark's dialect reads a comma so.
            return exp.Join(this=node.this)
        case exp.Identifier() if node.name.lower() in RESERVED:
            return exp.to_identifier(node.name.lower(), quoted=True)
    return None


def _double(value: exp.Expr) -> exp.Cast:
    return exp.Cast(this=value.unnest().copy(), to=exp.DataType.build("double"))


def _break_ties(query: exp.Query) -> None:
    """Adds to the `ORDER BY` of a final `LIMIT` the other columns of the result."""
    if query.args.get("order") and query.args.get("limit"):
        sorted_by = sort_columns(query, [column.output_name for column in query.selects])
        for index in range(_width(build_scope(query))):
            if index not in sorted_by:
                key = exp.Ordered(this=exp.Literal.number(index + 1), nulls_first=True)
                query.args["order"].append("expressions", key)


def _width(scope: object) -> int:
    """How many columns a query has."""
    if not isinstance(scope, Scope):
        raise BenchError("cannot count the columns of `SELECT *` on a stored table")
    query = scope.expression.assert_is(exp.Query)
    if not query.is_star:
        return len(query.selects)
    return sum(_width(source) for _, source in scope.selected_sources.values())
