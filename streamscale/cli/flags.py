"""The flags that several commands share."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import click

import streamscale
from streamscale.cli import parsing
from streamscale.cli.layout import Option
from streamscale.registry import METHODS

Values = dict[str, Any]


class FlagGroup:
    """Flags to put on a command, whose values are later taken out of its arguments together.

    A text among them is the heading under which --help lists the flags after it.
    """

    def __init__(self, heading: str, *entries: Option | str) -> None:
        self._options = [entry for entry in entries if isinstance(entry, Option)]
        for entry in entries:
            if isinstance(entry, str):
                heading = entry
            else:
                entry.heading = heading

    def __call__(self, command: click.Command) -> click.Command:
        command.params += self._options
        return command

    def take(self, values: Values) -> Any:
        """Remove this group's values, and return those that were given."""
        taken = {str(option.name): values.pop(str(option.name)) for option in self._options}
        return {name: value for name, value in taken.items() if value is not None and value != ()}


def flag(*names: str, **traits: Any) -> Option:
    traits.setdefault("default", () if traits.get("multiple") else None)
    return Option(names, **traits)


def number(name: str, metavar: str, text: str) -> Option:
    return flag(name, type=float, metavar=metavar, help=text)


def _methods_for(kind: str) -> str:
    *others, last = (name for name, method in METHODS.items() if method.takes == kind)
    return f"{', '.join(others)} or {last}"


def _threads(context: click.Context, option: click.Parameter, count: int | None) -> None:
    if count is not None:
        streamscale.set_threads(count)


def reporting(path: str | None, data: Any, **others: Any) -> contextlib.AbstractContextManager[Any]:
    """Return a context that gives a `Report`, or None if there is no `path` to write it to."""
    if path is None:
        return contextlib.nullcontext()
    from streamscale.report import reporting

    return reporting(path, data, **others)


TRAINING = "Training"

data = click.argument("data", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
report = click.option(
    "--report",
    metavar="FILE.html",
    help="Also write a web page of tables and plots. This needs the extra 'plot'.",
)
output = functools.partial(click.option, "-o", "--output", metavar="FILE")
table_output = output(
    default="-",
    metavar="PATH",
    help="Write to this file, in the format that its name ends with: .csv, .jsonl or .parquet. "
    "Give a FOLDER/ to write one file for each input file. [default: standard output]",
)
decimals = click.option(
    "--decimals", type=int, metavar="N", help="Round the results to N decimals. [default: exact]"
)
infer_types = click.option(
    "--infer-types/--no-infer-types",
    default=True,
    show_default=True,
    help="When CSV is written as Parquet or JSON Lines, detect numbers, booleans and dates in the "
    "columns that are only copied. Otherwise those columns are written as text.",
)
# These traits make a flag that takes a list of names.
NAMES: dict[str, Any] = {"multiple": True, "callback": parsing.split_names, "metavar": "A,B"}
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Spread the files over the Dask cluster at this address, such as tcp://HOST:8786.",
)

threads: Callable[[Any], Any] = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    callback=_threads,
    expose_value=False,
    help="Use at most N threads. By default there is one for each core.",
)

reading = FlagGroup(
    "Reading files (most files need none of these)",
    flag(
        "--format",
        type=click.Choice(["csv", "jsonl", "parquet"]),
        help="Read the input in this format, whatever its name is.",
    ),
    flag(
        "--delimiter",
        metavar="CHAR",
        help="Split cells at this character. Write 'tab' for a tab, or 'whitespace' for any run "
        "of spaces and tabs. [default: detected]",
    ),
    flag("--decimal", metavar="CHAR", help="Read CHAR as the decimal separator, as ',' in 2,5."),
    flag(
        "--thousands", metavar="CHAR", help="Read CHAR as the thousands separator, as ',' in 1,395."
    ),
    flag(
        "--encoding",
        metavar="NAME",
        help="Read text in this encoding, such as cp1252. [default: utf-8]",
    ),
    flag(
        "--na",
        multiple=True,
        metavar="[COLUMN=]VALUE",
        help="Read VALUE as missing, in all columns or in one. The flag can be repeated, and a "
        "saved scaler or model remembers it. Empty cells and words such as NA and null are "
        "missing without it, but in a column of text only empty cells are.",
    ),
    flag(
        "--escape-char",
        metavar="CHAR",
        help="Read a quote or a delimiter as plain text if it follows CHAR, such as a backslash.",
    ),
    flag(
        "--quote-char",
        type=click.Choice(['"', "none"]),
        help="With 'none', read a quote as plain text, as in tab-separated files that never put "
        'cells in quotes. [default: "]',
    ),
    flag(
        "--sheet",
        metavar="NAME",
        help="Read this sheet of an Excel workbook. [default: the first visible one]",
    ),
    "Finding the rows of the table",
    flag("--comment", metavar="MARK", help="Skip the lines that start with MARK, such as '#'."),
    flag("--skip-rows", type=int, metavar="N", help="Skip the first N lines of each file."),
    flag(
        "--skip-after-header",
        type=int,
        metavar="N",
        help="Skip the N lines below the header, which may hold units.",
    ),
    flag("--skip-footer", type=int, metavar="N", help="Skip the last N rows of each file."),
    flag(
        "--header/--no-header",
        help="Say whether the first row holds the column names. Without a header, the columns "
        "are named column_1, column_2 and so on.",
    ),
    flag(
        "--row-names",
        is_flag=True,
        help="Read the first cell of each row as the row's name. Use this when the header is one "
        "cell short, as in files from R.",
    ),
    flag(
        "--skip-bad-rows",
        is_flag=True,
        help="Skip and count the rows that cannot be read, or that lack the target, instead of "
        "stopping at the first.",
    ),
    flag(
        "--as-data",
        is_flag=True,
        help="Read the data as it is written, and do not stop at what looks like a mistake, such "
        "as -999 far from the other values, or a last row of totals.",
    ),
)

_name_list = functools.partial(flag, **NAMES)
choosing = FlagGroup(
    "Choosing the features",
    _name_list(
        "--columns",
        help="Use only these columns as features. [default: the numbers, but not ids, labels or "
        "dates. Text is used too by train, or if --method names an encoder]",
    ),
    _name_list(
        "--exclude",
        help="Do not use these columns as features. It cannot be combined with --columns.",
    ),
)

fitting = FlagGroup(
    "Updating and freezing a saved scaler",
    flag(
        "--incremental",
        is_flag=True,
        help="Keep a list of the learned files in the saved scaler, so that running the same "
        "command again learns only the new files.",
    ),
    flag(
        "--update",
        metavar="FILE",
        help="Start from this saved scaler, and add all of DATA to what it has learned.",
    ),
    flag("--freeze", is_flag=True, help="Freeze the saved scaler, so that it learns no more."),
    flag(
        "--unfreeze",
        is_flag=True,
        help="Let the scaler of --update or --incremental learn even if it was frozen.",
    ),
)

online = FlagGroup(
    "Scaling each row by the rows up to it",
    flag(
        "--closed",
        type=click.Choice(["right", "left"]),
        help="With 'left', scale a row by the rows before it alone. [default: right]",
    ),
    flag(
        "--min-periods",
        type=int,
        metavar="N",
        help="Leave a result missing until its column, in its group, has N values. [default: 2]",
    ),
)

scaling = FlagGroup(
    "Scaling and encoding",
    flag(
        "--method",
        multiple=True,
        callback=parsing.method_chains,
        metavar="METHOD[:A,B]",
        help=f"Choose what is done with numbers ({_methods_for('numbers')}), text "
        f"({_methods_for('text')}) or dates (date). Add :A,B to choose it for those columns only, "
        "and join methods with + to apply them in turn, as in clip+log+standard:amount. The flag "
        "can be repeated. [default: standard for numbers; train also uses onehot for text]",
    ),
    flag(
        "--cross",
        multiple=True,
        callback=parsing.crosses,
        metavar="A,B",
        help="Add the category A*B for each pair of values, as in ts.hour,workingday. The flag can "
        "be repeated.",
    ),
    flag(
        "--scaler",
        metavar="FILE",
        help="Start from the scaler in this saved file, which is never changed. If it is frozen, "
        "it is used as it is. Otherwise fit and scale add DATA to what it has learned, and train "
        "takes only its settings.",
    ),
    _name_list(
        "--by",
        help="Group the rows by these columns, and scale each group by its own statistics.",
    ),
    flag(
        "--unseen",
        type=click.Choice(["pooled", "error"]),
        help="With --by, choose what happens to a group that was never learned: 'pooled' scales "
        "it by the statistics of all rows, and 'error' stops. [default: pooled]",
    ),
    flag(
        "--impute",
        is_flag=True,
        help="Fill in a missing number with its column's mean, or for robust and quantile with "
        "its median.",
    ),
    flag(
        "--clip",
        is_flag=False,
        flag_value="true",
        callback=parsing.clip_bound,
        metavar="[BOUND]",
        help="For standard and robust, keep the results between -BOUND and BOUND. For minmax, "
        "give no BOUND: the results then stay inside --feature-range.",
    ),
    "Forgetting",
    flag(
        "--halflife",
        callback=parsing.rows_or_duration,
        metavar="ROWS|DURATION",
        help="For standard, forget old rows gradually: a row's weight halves with every ROWS later "
        "rows, or with --time in each DURATION, such as 90s, 1h or 7d.",
    ),
    flag(
        "--window-size",
        callback=parsing.rows_or_duration,
        metavar="ROWS|DURATION",
        help="For standard, minmax, mean and maxabs, remember only the last ROWS rows, or with "
        "--time those of the last DURATION.",
    ),
    flag("--time", metavar="COLUMN", help="Take each row's time from this column."),
    flag(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns"]),
        help="Read a time that is a number in this unit. [default: s]",
    ),
    flag(
        "--expire",
        metavar="DURATION",
        help="With --by and --time, forget a group that has been silent for longer than this.",
    ),
    "Settings of particular methods",
    flag("--with-mean/--no-with-mean", help="For standard, subtract the mean. [default: on]"),
    flag(
        "--with-std/--no-with-std",
        help="For standard, divide by the standard deviation. [default: on]",
    ),
    number(
        "--ddof",
        "N",
        "For standard, divide by the count minus N when computing the variance. [default: 0]",
    ),
    flag(
        "--feature-range",
        callback=parsing.pair,
        metavar="LOW,HIGH",
        help="For minmax, scale the minimum to LOW and the maximum to HIGH. [default: 0,1]",
    ),
    flag(
        "--quantile-range",
        callback=parsing.pair,
        metavar="LOW,HIGH",
        help="For robust, divide by the distance between these percentiles, and for clip, keep "
        "the values between them. [default: 25,75 and 1,99]",
    ),
    flag(
        "--with-centering/--no-with-centering",
        help="For robust, subtract the median. [default: on]",
    ),
    flag(
        "--with-scaling/--no-with-scaling",
        help="For robust, divide by the quantile range. [default: on]",
    ),
    flag(
        "--output-distribution",
        type=click.Choice(["uniform", "normal"]),
        help="For quantile, spread the results evenly from 0 to 1, or give them a normal "
        "distribution. [default: uniform]",
    ),
    flag(
        "--power-method",
        type=click.Choice(["yeo-johnson", "box-cox"]),
        help="For power, choose the transform. Box-Cox takes only values above 0. "
        "[default: yeo-johnson]",
    ),
    flag(
        "--standardize/--no-standardize",
        help="For power, scale the results to mean 0 and standard deviation 1. [default: on]",
    ),
    flag(
        "--max-categories",
        type=int,
        metavar="N",
        help="For onehot and ordinal, keep at most N categories in each column. The rarest are "
        "joined into one, named (other). [default: 100 for onehot, except in train; otherwise no "
        "limit]",
    ),
    flag(
        "--min-frequency",
        callback=parsing.count_or_share,
        metavar="N",
        help="For onehot and ordinal, put a category into (other) if it has fewer than N rows. "
        "An N below 1 is a share of all rows. [default: 1]",
    ),
    "Settings of bins, dates and hashes",
    flag("--n-bins", type=int, metavar="N", help="For bins, make at most N. [default: 20]"),
    flag(
        "--date-format",
        metavar="FORMAT",
        help="For date, read text in this form, such as '%d/%m/%Y %H:%M', or numbers as epoch_s or "
        "epoch_ms. [default: ISO 8601, as in 2031-03-09 17:30]",
    ),
    _name_list(
        "--date-parts",
        help="For date, make these of year, month, day, weekday, hour, minute and seconds. "
        "The last counts from 1970. [default: month,weekday,hour,seconds]",
    ),
    flag(
        "--n-features",
        type=int,
        metavar="N",
        help="For hash, have all hashed columns share N outputs. [default: 262144]",
    ),
)

task = FlagGroup(
    "What to predict",
    flag(
        "--task",
        type=click.Choice(["binary", "multiclass", "regression"]),
        help="Predict one of two labels, one of several labels, or a number. [default: binary]",
    ),
    flag(
        "--log-target",
        is_flag=True,
        help="Learn log(1 + target), for a skewed number of 0 or more. Predictions and metrics "
        "stay in the target's units. This implies --task regression.",
    ),
    flag(
        "--positive",
        metavar="LABEL",
        help="Of two labels, make this the positive one, whose probability is reported. "
        "[default: the one that sorts last]",
    ),
    number(
        "--threshold",
        "P",
        "Predict the positive label if its probability is above P. [default: 0.5]",
    ),
)

learning = FlagGroup(
    TRAINING,
    number("--learning-rate", "RATE", "Set the step size of SGD. [default: 0.3]"),
    flag(
        "--optimizer",
        type=click.Choice(["adagrad", "sgd"]),
        help="Choose whether the steps of SGD shrink as the model learns (adagrad) or keep their "
        "size (sgd). [default: adagrad]",
    ),
    flag(
        "--l2",
        callback=parsing.auto_or(click.FLOAT),
        metavar="STRENGTH",
        help="Set the L2 penalty on the weights. With 'auto', train has that of scikit-learn, "
        "which matters less with more rows, and a stream has none. [default: auto]",
    ),
    flag(
        "--init",
        type=click.Choice(["zeros", "ones"]),
        help="Start SGD with these weights. [default: zeros]",
    ),
    flag(
        "--seed",
        "--random-state",
        "random_state",
        type=int,
        metavar="N",
        help="Seed the random choices of training. [default: 42]",
    ),
)

thresholds = FlagGroup(
    "What counts as drift ('inf' turns a --max-... test off)",
    number(
        "--max-shift",
        "STDS",
        "Flag a column whose mean has moved by more than this many standard deviations. "
        "[default: 0.25]",
    ),
    number(
        "--max-spread",
        "RATIO",
        "Flag a column whose standard deviation has grown or shrunk by more than this factor. "
        "[default: 1.25]",
    ),
    number(
        "--max-outside",
        "SHARE",
        "Flag a column if more than this share of its values lies outside the learned minimum "
        "and maximum. [default: 0.05]",
    ),
    number(
        "--max-missing",
        "SHARE",
        "Flag a column whose share of missing values has changed by more than this. "
        "[default: 0.05]",
    ),
    number(
        "--max-ks",
        "DISTANCE",
        "For robust, quantile and power scalers, flag a column if the Kolmogorov-Smirnov distance "
        "between its old and new values is above this. [default: 0.1]",
    ),
    number(
        "--max-total-variation",
        "SHARE",
        "Flag a categorical column if more than this share of its rows would have to change "
        "category to restore the old frequencies. [default: 0.1]",
    ),
    number(
        "--max-unseen",
        "SHARE",
        "Flag a column if more than this share of its rows has a category or a group that was "
        "never learned. [default: 0.05]",
    ),
    number(
        "--sigmas",
        "N",
        "Never flag a change of under N standard errors, since it may be chance. [default: 4]",
    ),
)
