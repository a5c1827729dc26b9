"""Copies definitions out of Python source, together with all that they use."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterable
from typing import NamedTuple


class Definition(NamedTuple):
    text: str
    uses: set[str]
    is_import: bool


def source_of(module: str, wanted: Iterable[str]) -> tuple[str, str]:
    """Return the imports and the definitions that some names of a module need, in their order."""
    definitions, needed, pending = _definitions_in(module), set[str](), list(wanted)
    while pending:
        if (name := pending.pop()) in definitions and name not in needed:
            needed.add(name)
            pending += definitions[name].uses
    chosen = [definition for name, definition in definitions.items() if name in needed]
    imports = sorted(each.text for each in chosen if each.is_import)
    imports.sort(key=lambda line: line.startswith("from"))
    code = "\n\n\n".join(each.text for each in chosen if not each.is_import)
    # Only functions need blank lines around them.
    return "\n".join(imports), re.sub(r"(?m)^(\w+ = .*\n)\n\n(?!def )", r"\1", code)


def _definitions_in(module: str) -> dict[str, Definition]:
    """Return a module's top-level names, and those of the modules that it takes functions from."""
    source = inspect.getsource(importlib.import_module(module))
    lines, definitions = source.splitlines(), dict[str, Definition]()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("streamscale."):
            if module.startswith(__package__ or ""):
                definitions |= _definitions_in(str(node.module))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                definitions[alias.name] = Definition(f"{start}import {alias.name}", set(), True)
        elif isinstance(node, ast.FunctionDef | ast.Assign):
            name = node.name if isinstance(node, ast.FunctionDef) else ast.unparse(node.targets[0])
            # A function's lines start after its decorators, which only compile it.
            text = re.sub("  # type: .*", "", "\n".join(lines[node.lineno - 1 : node.end_lineno]))
            definitions[name] = Definition(text, _global_names(text), False)
    return definitions


def _global_names(text: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(text)))
    arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - arguments
