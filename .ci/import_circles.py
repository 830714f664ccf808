"""Fails if Rust source files import each other, directly or around a circle.

An import counts for the file that defines the item, so a `mod.rs` that only re-exports is in no circle.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Names = tuple[str, ...]

USE = re.compile(r"^\s*(pub(?:\([\w ]+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")
NOT_CODE = re.compile(r"//[^\n]*|#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL)


@dataclass
class Module:
    file: Path
    imports: list[Names] = field(default_factory=list)
    # What each imported or re-exported name stands for.
    aliases: dict[str, Names] = field(default_factory=dict)


def flattened(tree: str) -> Iterator[tuple[Names, str]]:
    """Each path of a `use` tree, and the name that it gets."""
    prefixes: list[Names] = [()]
    for path, alias, mark in re.findall(r"([\w:*]*)(?: as (\w+))?\s*([{},]|$)\s*", tree):
        names = prefixes[-1] + tuple(name for name in path.split("::") if name)
        if mark == "{":
            prefixes.append(names)
        elif path:
            names = names[:-1] if names[-1] == "self" else names
            yield names, alias or names[-1]
        if mark == "}":
            prefixes.pop()


def read(file: Path) -> Module:
    module, text = Module(file), NOT_CODE.sub("", file.read_text())
    for visibility, tree in USE.findall(text):
        for names, alias in flattened(tree):
            module.aliases[alias] = names
            if not visibility:
                module.imports.append(names)
    code = USE.sub("", text)
    module.imports += [tuple(path.split("::")) for path in INLINE_PATH.findall(code)]
    # A module also uses its children, and what it re-exports, by their bare names.
    mentioned = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", code)))
    module.imports += [names for alias, names in module.aliases.items() if alias in mentioned]
    module.imports += [tuple(path.split("::")) for path in re.findall(r"(?<![\w:])[a-z_]+(?:::\w+)+", code)]
    return module


def definer(crate: dict[Names, Module], here: Names, path: Names, depth: int = 0) -> Names | None:
    """The module that defines what `path` names in the module `here`, if it is in the crate."""
    for position, name in enumerate(path):
        if name == "crate":
            here = ()
        elif name == "super":
            here = here[:-1]
        elif (*here, name) in crate:
            here = (*here, name)
        elif name in crate[here].aliases and depth < 8:
            return definer(crate, here, crate[here].aliases[name] + path[position + 1 :], depth + 1)
        elif name != "self":
            return here if position > 0 else None
    return None


def circles(root: Path) -> Iterator[list[Path]]:
    crate = {}
    for file in root.rglob("*.rs"):
        parts = file.relative_to(root).with_suffix("").parts
        if parts[0] != "bin" and parts[-1] != "tests":
            crate[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = read(file)
    graph = {}
    for here, module in crate.items():
        found = {definer(crate, here, path) for path in module.imports} - {here}
        graph[module.file] = {crate[other].file for other in found if other is not None}
    while True:
        try:
            TopologicalSorter({file: sorted(graph[file]) for file in sorted(graph)}).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[0]].remove(circle[1])
            yield circle


def main() -> int:
    manifests = subprocess.check_output(["git", "ls-files", "*/Cargo.toml"], text=True).split()
    found = [circle for manifest in manifests for circle in circles(Path(manifest).with_name("src"))]
    for circle in found:
        print(" imports ".join(map(str, circle)))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
