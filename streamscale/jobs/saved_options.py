"""A scaler remembers `--na` and how its files wrote numbers, so later files are read alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamscale.errors import DataError, log
from streamscale.estimator import Estimator
from streamscale.files.options import Options
from streamscale.files.reading.reader import Reader
from streamscale.jobs.common import transformer_in
from streamscale.steps.origin import Origin
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document
from streamscale.table.missing import numbers_among, words_in_column, words_of
from streamscale.table.number_text import without_unit
from streamscale.wording import with_value


def origin_of(estimator: Any) -> Origin:
    """Return what a transformer, or a model's transformer, remembers of its files."""
    scaler = transformer_in(estimator)
    return scaler.state.origin if scaler is not None and scaler.is_fitted else Origin()


def na_of(estimator: Any) -> tuple[str, ...]:
    """Return the values that a transformer, or a model's transformer, takes for missing."""
    return tuple(sorted(estimator.cleaning().na)) if isinstance(estimator, Estimator) else ()


def as_learned(options: Options, estimator: Any) -> Options:
    """Return the options together with what an estimator remembers."""
    origin, na, scaler = origin_of(estimator), na_of(estimator), transformer_in(estimator)
    if implied := [
        with_value("--na", word) for word in na if word not in options.na + options.learned_na
    ]:
        log.info("Reading with %s, as the scaler has it", " ".join(implied[:12]))
    return replace(
        options,
        na=tuple(word for word in options.na if word not in na),
        learned_na=na,
        learned_ranges=scaler.state.ranges() if scaler is not None and scaler.is_fitted else {},
        learned_separators=origin.separators,
        units=origin.units,
    )


def check_new_na(options: Options) -> None:
    """Raise if a scaler may have learned, as a number, what `--na` is now to make missing."""
    if not options.na or options.as_data:
        return
    for name, (low, high) in options.learned_ranges.items():
        for value in numbers_among(words_in_column(options.na, name)):
            if low <= value <= high:
                raise DataError(
                    f"the scaler may have learned {value:g} as a number in column {name!r}, and "
                    "--na cannot take that out again; fit all files afresh, or pass --as-data to "
                    "keep the earlier rows as they were read"
                )


def remember(
    scaler: Transformer,
    reader: Reader,
    ledger: Document | None = None,
    online: Document | None = None,
) -> None:
    """Have a fitted scaler remember how a reader has read its files."""
    options, found, origin = reader.options, reader.choice.found, scaler.state.origin
    units = {**options.units, **found.units}
    if options.na:
        plain = _as_plain_numbers(options.na, found.separators, units)
        scaler.na = list(dict.fromkeys([*words_of(scaler.na), *plain]))
    scaler.state.origin = Origin(
        units,
        origin.separators or found.separators,
        tuple(dict.fromkeys([*origin.passed, *found.passed])),
        ledger,
        online,
    )


def _as_plain_numbers(
    words: Sequence[str], separators: tuple[str, ...], units: Mapping[str, str]
) -> Iterator[str]:
    """Yield the values of `--na` so that they mean in a dict what they meant in the file."""
    for word in words:
        column, mark, value = word.rpartition("=")
        in_file = numbers_among([value], *separators[1:])
        is_alike = in_file in ([], numbers_among([value]))
        yield word if is_alike else f"{column}{mark}{in_file[0]:.15g}"
    for name, unit in units.items():
        signed = [without_unit(word, unit) for word in words_in_column(words, name) if unit in word]
        yield from (f"{name}={number:.15g}" for number in numbers_among(signed, *separators[1:]))
