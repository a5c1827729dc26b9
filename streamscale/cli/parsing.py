"""Turns the text after a flag into its value."""

import csv
import io
import itertools
import re
from typing import Any

import click

from streamscale.errors import SettingsError, listing
from streamscale.registry import METHODS

_CLIP_VALUE = re.compile(r"true|false|[0-9.]+([eE][-+]?[0-9]+)?").fullmatch


def split_names(context: click.Context, option: click.Parameter, lists: tuple[str, ...]) -> Any:
    lines = [line for text in lists for line in io.StringIO(text, newline="")]
    return [name for row in csv.reader(lines, skipinitialspace=True) for name in row] or None


def method_chains(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """Return each chain of methods, with its columns or None."""
    methods = []
    for chain, colon, rest in (text.partition(":") for text in given):
        columns = split_names(context, option, (rest,))
        for method in chain.split("+"):
            if method not in METHODS:
                known = listing(METHODS, len(METHODS))
                raise click.BadParameter(f"{method!r} is not one of {known}")
        if colon and not columns:
            raise click.BadParameter(f"name columns after '{chain}:', or leave out the colon")
        methods.append((tuple(chain.split("+")), columns))
    return methods or None


def crosses(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    return [split_names(context, option, (text,)) or [""] for text in given] or None


def count_or_share(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else int(text) if text.isdecimal() else click.FLOAT(text, option)


def rows_or_duration(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    is_duration = text is not None and text[-1:].isalpha() and text[0].isdecimal()
    return text if is_duration else count_or_share(context, option, text)


def auto_or(kind: Any) -> Any:
    """Return the callback of a flag that takes the word "auto" too."""
    return lambda context, option, text: text if text in (None, "auto") else kind(text, option)


def pair(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter("give two numbers with a comma between") from None


def clip_bound(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text in ("true", "false"):
        return text == "true"
    try:
        return None if text is None else float(text)
    except ValueError:
        raise SettingsError(f"--clip takes a number, got {text!r}") from None


def with_clip_settled(arguments: list[str]) -> list[str]:
    """With minmax, `--clip` takes no bound, so keep it from reading a file name as one."""
    pairs = list(itertools.pairwise([*arguments, ""]))
    methods = [
        after if word == "--method" else word.partition("--method=")[2] for word, after in pairs
    ]
    if not any("minmax" in method.partition(":")[0].split("+") for method in methods):
        return arguments
    return [
        "--clip=true" if word == "--clip" and not _CLIP_VALUE(after) else word
        for word, after in pairs
    ]
