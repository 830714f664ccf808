"""The options of `connect` as the native part takes them: each a name and its texts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import of_kind

Option = tuple[str, list[str]]

SWITCHES = ("no_cache", "tls", "insecure")
FROM_VARIABLES = (
    "cache_dir", "cache_size", "no_cache", "memory_limit", "temp_dir", "threads", "token",
)  # fmt: skip


def native(options: Mapping[str, Any]) -> list[Option]:
    given = {name: value for name, value in options.items() if value is not None}
    # What DuckDB and SQLite are given for a session with no data of its own.
    if given.get("data") == ":memory:":
        del given["data"]
    for name in FROM_VARIABLES:
        if text := os.environ.get(f"NEARSIDE_{name.upper()}"):
            given.setdefault(name, text)
    if text := os.environ.get("NEARSIDE_EXTRA_CACHE_DIR"):
        given.setdefault("extra_cache_dir", text.split(","))
    return [(name, texts) for name, value in given.items() for texts in _calls(name, value)]


def is_on(name: str, value: object) -> bool:
    """A URL or a variable gives it as text."""
    text = str(value).lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise of_kind("configuration", f"{name} must be true or false, and not '{value}'")
    return text in ("true", "yes", "on", "1")


def _calls(name: str, value: Any) -> Iterator[list[str]]:
    if name in SWITCHES:
        yield from [[]] if is_on(name, value) else []
    elif name in ("workers", "confined_to", "extra_cache_dir"):
        yield [_text(name, it) for it in _several(value)]
    elif name == "iceberg" and isinstance(value, Mapping):
        for catalog, settings in value.items():
            rest = dict(settings) if isinstance(settings, Mapping) else {"url": settings}
            if "url" not in rest:
                raise of_kind("configuration", f"the Iceberg catalog {catalog} needs a url")
            texts = [catalog, rest.pop("url"), *(it for pair in rest.items() for it in pair)]
            yield [_text(name, it) for it in texts]
    elif name in ("data", "ndp", "storage_options"):
        yield from _paths(name, value)
    else:
        yield [_text(name, value)]


def _paths(name: str, value: Any) -> Iterator[list[str]]:
    """Each leaf of nested dicts and lists, after the keys that lead to it."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from ([_text(name, key), *rest] for rest in _paths(name, inner))
    elif isinstance(value, (list, tuple)):
        for inner in value:
            yield from _paths(name, inner)
    else:
        yield [_text(name, value)]


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _text(name: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, (str, int, float)) or value == "":
        given = "empty" if value == "" else f"a {type(value).__name__}"
        raise of_kind("configuration", f"{name} cannot be {given}; see help(nearside.connect)")
    return str(value)
