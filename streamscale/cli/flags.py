"""The flags that several commands share."""

import contextlib
import csv
import functools
import itertools
import os
import re
from collections.abc import Callable
from typing import Any

import click

import streamscale
from streamscale.errors import SettingsError, listing

Values = dict[str, Any]

METHODS = {
    "standard": "StandardScaler",
    "minmax": "MinMaxScaler",
    "mean": "MeanNormalizer",
    "maxabs": "MaxAbsScaler",
    "robust": "RobustScaler",
    "quantile": "QuantileTransformer",
    "power": "PowerTransformer",
    "onehot": "OneHotEncoder",
    "ordinal": "OrdinalEncoder",
}

_CLIP_VALUE = re.compile(r"true|false|[0-9.]+").fullmatch


class Group:
    """Flags to put on a command, whose values are later taken out of its arguments together."""

    def __init__(self, *options: click.Option) -> None:
        self._options = options

    def __call__(self, command: click.Command) -> click.Command:
        command.params += self._options
        return command

    def take(self, values: Values) -> Any:
        """Remove this group's values, and return those that were given."""
        taken = {str(option.name): values.pop(str(option.name)) for option in self._options}
        return {name: value for name, value in taken.items() if value is not None and value != ()}


def flag(*names: str, **traits: Any) -> click.Option:
    traits.setdefault("default", () if traits.get("multiple") else None)
    return click.Option(names, **traits)


def number(name: str, metavar: str, text: str) -> click.Option:
    return flag(name, type=float, metavar=metavar, help=text)


def split_names(context: click.Context, option: click.Parameter, lists: tuple[str, ...]) -> Any:
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row] or None


def _methods(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """Return each method, with its columns or None."""
    methods = []
    for method, colon, rest in (text.partition(":") for text in given):
        columns = split_names(context, option, (rest,))
        if method not in METHODS:
            raise click.BadParameter(f"{method!r} is not one of {listing(METHODS, len(METHODS))}")
        if colon and not columns:
            raise click.BadParameter(f"name columns after '{method}:', or leave out the colon")
        methods.append((method, columns))
    return methods or None


def _count_or_share(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else int(text) if text.isdecimal() else click.FLOAT(text, option)


def _number_or_auto(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "auto") else click.FLOAT(text, option)


def _pair(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter("give two numbers with a comma between") from None


def _clip(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text in ("true", "false"):
        return text == "true"
    try:
        return None if text is None else float(text)
    except ValueError:
        raise SettingsError(f"--clip takes a number, got {text!r}") from None


def with_clip_settled(arguments: list[str]) -> list[str]:
    """Keep `--clip` from taking the next word as its bound, for the method that has none."""
    pairs = list(itertools.pairwise([*arguments, ""]))
    methods = [
        after if word == "--method" else word.partition("--method=")[2] for word, after in pairs
    ]
    if "minmax" not in [method.partition(":")[0] for method in methods]:
        return arguments
    return [
        "--clip=true" if word == "--clip" and not _CLIP_VALUE(after) else word
        for word, after in pairs
    ]


def _threads(context: click.Context, option: click.Parameter, count: int | None) -> None:
    if count is not None:
        streamscale.set_threads(count)
        os.environ["POLARS_MAX_THREADS"] = str(count)


def reporting(path: str | None, data: Any, **others: Any) -> contextlib.AbstractContextManager[Any]:
    """Return a context that gives a `Report`, or None if there is no `path` to write it to."""
    if path is None:
        return contextlib.nullcontext()
    from streamscale.report import reporting

    return reporting(path, data, **others)


data = click.argument("data", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
report = click.option("--report", metavar="FILE.html", help="Write a page of tables and plots.")
output = functools.partial(click.option, "-o", "--output", metavar="FILE")
table_output = output(
    default="-",
    metavar="PATH",
    help="The file to write, whose name chooses the format, or a FOLDER/ to write one file for "
    "each input. [default: standard output]",
)
infer_types = functools.partial(
    click.option,
    "--infer-types/--no-infer-types",
    show_default=True,
    help="From CSV to Parquet or JSON Lines, write the columns that pass through as numbers, "
    "booleans and dates wherever no cell's meaning changes.",
)
columns = functools.partial(
    click.option, "--columns", multiple=True, callback=split_names, metavar="A,B"
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the files over this Dask cluster."
)

threads: Callable[[Any], Any] = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    callback=_threads,
    expose_value=False,
    help="Use at most N threads.",
)

reading = Group(
    flag("--format", type=click.Choice(["csv", "jsonl", "parquet"]), help="The input's format."),
    flag(
        "--delimiter",
        metavar="CHAR",
        help="What separates cells: a character, 'tab', or 'whitespace' for runs of spaces and "
        "tabs.",
    ),
    flag("--decimal", metavar="CHAR", help="The decimal separator."),
    flag("--thousands", metavar="CHAR", help="The thousands separator."),
    flag("--encoding", metavar="NAME", help="The text encoding, if it is not UTF-8."),
    flag(
        "--na",
        multiple=True,
        metavar="[COLUMN=]VALUE",
        help="Read VALUE as missing, in all columns or in one. It may be repeated, and the "
        "scaler remembers it.",
    ),
    flag("--comment", metavar="MARK", help="Skip the lines that start with MARK, such as '#'."),
    flag(
        "--escape-char",
        metavar="CHAR",
        help="The character that comes before a quote or a delimiter inside a cell, such as a "
        "backslash.",
    ),
    flag("--sheet", metavar="NAME", help="The sheet of an Excel workbook. [default: the first]"),
    flag("--skip-rows", type=int, metavar="N", help="Skip the first N lines."),
    flag("--skip-footer", type=int, metavar="N", help="Skip the last N rows."),
    flag("--header/--no-header", help="Whether the first row holds names."),
    flag(
        "--row-names",
        is_flag=True,
        help="Each row starts with a name, for which the header has no cell, as in files from R.",
    ),
    flag("--skip-bad-rows", is_flag=True, help="Skip and count the rows that cannot be read."),
)

_name_list = functools.partial(flag, multiple=True, callback=split_names, metavar="A,B")
choosing = Group(
    _name_list("--columns", help="The columns to scale."),
    _name_list("--exclude", help="Numeric columns to leave as they are."),
)

fitting = Group(
    flag(
        "--incremental",
        is_flag=True,
        help="Go on from the saved scaler if there is one, and learn only the files that it has "
        "not yet learned.",
    ),
    flag("--update", metavar="FILE", help="Go on from this saved scaler, and learn all of DATA."),
    flag("--freeze", is_flag=True, help="Save the scaler frozen."),
    flag("--unfreeze", is_flag=True, help="Let a frozen scaler go on learning."),
)

scaling = Group(
    flag(
        "--method",
        multiple=True,
        callback=_methods,
        metavar="METHOD[:A,B]",
        help=f"One of {', '.join(METHODS)}. It may be repeated. Without columns, a scaler takes "
        "the other numbers, and an encoder the other text. [default: standard]",
    ),
    _name_list("--by", help="Scale each group of rows with the same keys by its own statistics."),
    flag(
        "--unseen",
        type=click.Choice(["pooled", "error"]),
        help="Scale a new group like all rows together, or refuse it. [default: pooled]",
    ),
    flag("--with-mean/--no-with-mean", help="standard: subtract the mean."),
    flag("--with-std/--no-with-std", help="standard: divide by the deviation."),
    number("--ddof", "N", "standard: the variance divides by count - N."),
    flag("--feature-range", callback=_pair, metavar="LOW,HIGH", help="minmax: the target range."),
    flag("--quantile-range", callback=_pair, metavar="LOW,HIGH", help="robust: two percentiles."),
    flag("--with-centering/--no-with-centering", help="robust: subtract the median."),
    flag("--with-scaling/--no-with-scaling", help="robust: divide by the quantile range."),
    flag(
        "--output-distribution",
        type=click.Choice(["uniform", "normal"]),
        help="quantile: give the rank, or its normal score.",
    ),
    flag(
        "--power-method",
        type=click.Choice(["yeo-johnson", "box-cox"]),
        help="power: box-cox takes only values above 0.",
    ),
    flag(
        "--standardize/--no-standardize", help="power: scale the result to mean 0 and deviation 1."
    ),
    flag("--max-categories", type=int, metavar="N", help="Encoders: the most categories a column."),
    flag(
        "--min-frequency",
        callback=_count_or_share,
        metavar="N",
        help="Encoders: count a category with fewer rows, or a smaller share, as (other).",
    ),
    number("--halflife", "ROWS", "standard: let older rows fade."),
    flag("--window-size", type=int, metavar="ROWS", help="Learn only the last ROWS rows."),
    flag(
        "--clip",
        is_flag=False,
        flag_value="true",
        callback=_clip,
        metavar="[BOUND]",
        help="Bound the results' size; for minmax, give no BOUND.",
    ),
    flag("--impute", is_flag=True, help="Scale a missing value as the column's centre."),
)

task = Group(
    flag(
        "--task",
        type=click.Choice(["binary", "multiclass", "regression"]),
        help="Predict one of two labels, one of several, or a number. [default: binary]",
    ),
    flag(
        "--positive",
        metavar="LABEL",
        help="Of two labels, give this one's probability. [default: the one that sorts last]",
    ),
    number("--threshold", "P", "Predict the positive label above this probability. [default: 0.5]"),
)

learning = Group(
    number("--learning-rate", "RATE", "The step size. [default: 0.3]"),
    flag("--optimizer", type=click.Choice(["adagrad", "sgd"]), help="[default: adagrad]"),
    flag(
        "--l2",
        callback=_number_or_auto,
        metavar="STRENGTH",
        help="The L2 penalty, or 'auto' for one that fades as the rows grow in number. "
        "[default: auto, but 0 for two labels without categories]",
    ),
    flag("--init", type=click.Choice(["zeros", "ones"]), help="First weights. [default: zeros]"),
    flag("--seed", "--random-state", "random_state", type=int, metavar="N", help="[default: 42]"),
)

thresholds = Group(
    number("--max-shift", "STDS", "How many standard deviations a mean may move. [default: 0.25]"),
    number("--max-spread", "RATIO", "By what factor a deviation may change. [default: 1.25]"),
    number("--max-outside", "SHARE", "How much may lie outside the learned range. [default: 0.05]"),
    number("--max-missing", "SHARE", "How far the missing share may change. [default: 0.05]"),
    number("--max-ks", "DISTANCE", "How far a sketched distribution may move. [default: 0.1]"),
    number("--max-total-variation", "SHARE", "How much may change its category. [default: 0.1]"),
    number("--max-unseen", "SHARE", "How much may be of new categories or groups. [default: 0.05]"),
    number("--sigmas", "N", "Put changes within N standard errors down to chance. [default: 4]"),
)
