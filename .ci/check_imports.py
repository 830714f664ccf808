"""Fails if a crate depends upward, or if Rust modules import each other around a circle.

The order of the crates is that of the table in docs/architecture.md. An import counts for the file
that defines the item, so a `mod.rs` that only re-exports is in no circle.
"""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Names = tuple[str, ...]
Graph = dict[Names, set[Names]]

USE = re.compile(r"^\s*(pub(?:\([\w ]+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<![\w:])[a-z_]+(?:::\w+)+")
NOT_CODE = re.compile(r"//[^\n]*|#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL)


@dataclass
class Module:
    imports: list[Names] = field(default_factory=list)
    # What each imported or re-exported name stands for.
    aliases: dict[str, Names] = field(default_factory=dict)


def flattened(tree: str) -> Iterator[tuple[Names, str]]:
    """Each path of a `use` tree, and the name that it gets."""
    prefixes: list[Names] = [()]
    for path, alias, mark in re.findall(
        r"([\w:*]*)(?: as (\w+))?\s*([{},]|$)\s*", tree
    ):
        names = prefixes[-1] + tuple(name for name in path.split("::") if name)
        if mark == "{":
            prefixes.append(names)
        elif path:
            names = names[:-1] if names[-1] == "self" else names
            yield names, alias or names[-1]
        if mark == "}":
            prefixes.pop()


def read(file: Path) -> Module:
    module, text = Module(), NOT_CODE.sub("", file.read_text())
    for visibility, tree in USE.findall(text):
        for names, alias in flattened(tree):
            module.aliases[alias] = names
            if not visibility:
                module.imports.append(names)
    code = USE.sub("", text)
    # A module also uses its children, and what it re-exports, by their bare names.
    mentioned = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", code)))
    module.imports += [
        names for alias, names in module.aliases.items() if alias in mentioned
    ]
    module.imports += [tuple(path.split("::")) for path in INLINE_PATH.findall(code)]
    return module


def definer(
    crate: dict[Names, Module], here: Names, path: Names, depth: int = 0
) -> Names | None:
    """The module that defines what `path` names in the module `here`, if it is in the crate."""
    for position, name in enumerate(path):
        if name == "crate":
            here = ()
        elif name == "super":
            here = here[:-1]
        elif (*here, name) in crate:
            here = (*here, name)
        elif name in crate[here].aliases and depth < 8:
            return definer(
                crate, here, crate[here].aliases[name] + path[position + 1 :], depth + 1
            )
        elif name != "self":
            return here if position > 0 else None
    return None


def circles(root: Path) -> Iterator[list[Names]]:
    crate = {}
    for file in root.rglob("*.rs"):
        parts = file.relative_to(root).with_suffix("").parts
        if parts[0] != "bin" and parts[-1] != "tests":
            crate[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = read(
                file
            )
    files: Graph = defaultdict(set)
    folders: Graph = defaultdict(set)
    for here, module in crate.items():
        for there in (definer(crate, here, path) for path in module.imports):
            if there is None or there == here:
                continue
            files[here].add(there)
            # It also counts for the two modules in which their paths part.
            pairs = enumerate(zip(here, there, strict=False), 1)
            if depth := next((depth for depth, (a, b) in pairs if a != b), None):
                folders[here[:depth]].add(there[:depth])
    for graph in files, folders:
        while circle := circle_in(graph):
            graph[circle[0]].remove(circle[1])
            yield circle


def circle_in(graph: Graph) -> list[Names]:
    try:
        TopologicalSorter(
            {node: sorted(graph[node]) for node in sorted(graph)}
        ).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def faults() -> Iterator[str]:
    workspace = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]
    table = Path("docs/architecture.md").read_text()
    rows = re.findall(r"^\| (`[^|]+/`) \|", table, re.MULTILINE)
    order = re.findall(r"`([^`]+)/`", " ".join(rows))
    for member in workspace["members"]:
        if member not in order:
            yield f"{member} is not in the table of crates"
            continue
        manifest = tomllib.loads(Path(member, "Cargo.toml").read_text())
        for name in manifest.get("dependencies", {}):
            below = order[: order.index(member)]
            if (
                name.startswith("nearside")
                and workspace["dependencies"][name]["path"] not in below
            ):
                yield f"{member} depends upward on {name}"
        for circle in circles(Path(member, "src")):
            yield f"{member}: " + " imports ".join(
                "::".join(("crate", *it)) for it in circle
            )


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
