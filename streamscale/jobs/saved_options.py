"""A scaler remembers the `--na` values and units of its files, so later files are read alike."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from streamscale.errors import DataError, log
from streamscale.files.cells.missing import own_values
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.options import Options
from streamscale.files.reading.reader import Reader
from streamscale.jobs.common import transformer_in
from streamscale.steps.origin import Origin
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document
from streamscale.wording import with_value


def origin_of(estimator: Any) -> Origin:
    """Return what a transformer, or a model's transformer, remembers of its files."""
    scaler = transformer_in(estimator)
    return scaler.state.origin if scaler is not None and scaler.is_fitted else Origin()


def as_learned(options: Options, estimator: Any) -> Options:
    """Return the options together with what an estimator remembers."""
    origin = origin_of(estimator)
    if implied := [with_value("--na", word) for word in origin.na if word not in options.na]:
        log.info("Reading with %s, as when the scaler was fitted", " ".join(implied))
    new = tuple(word for word in options.na if word not in origin.na)
    ranges = learned_ranges(estimator)
    return replace(options, na=new, learned_na=origin.na, units=origin.units, learned_ranges=ranges)


def learned_ranges(estimator: Any) -> dict[Hashable, tuple[float, float]]:
    """Return the least and the greatest number that a transformer or a model saw, by column."""
    scaler = transformer_in(estimator)
    return scaler.state.ranges() if scaler is not None and scaler.is_fitted else {}


def check_new_na(options: Options) -> None:
    """Raise if a scaler may have learned, as a number, what `--na` is now to make missing."""
    if not options.na or options.as_data:
        return
    for name, (low, high) in options.learned_ranges.items():
        words = options.na + own_values(options.na, str(name), ())
        for value in NumberFormat(na=words).missing_values:
            if low <= value <= high:
                raise DataError(
                    f"the scaler may have learned {value:g} as a number in column {name!r}, and "
                    "--na cannot take that out again; fit all files afresh, or pass --as-data to "
                    "keep the earlier rows as they were read"
                )


def remember(scaler: Transformer, reader: Reader, ledger: Document | None = None) -> None:
    """Have a fitted scaler remember how a reader has read its files."""
    options = reader.options
    na = tuple(dict.fromkeys(options.learned_na + options.na))
    units = {**options.units, **reader.choice.found.units}
    passed = dict.fromkeys([*scaler.state.origin.passed, *reader.choice.passed_numbers()])
    scaler.state.origin = Origin(na, units, ledger, tuple(passed))
