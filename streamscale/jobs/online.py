"""A copy of files in one pass, in which each row is scaled by the rows up to it."""

import functools
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamscale.containers.dispatch import as_table
from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.files.base.input_file import InputFile
from streamscale.files.locations.data_file import DataFile, named
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.findings import Findings
from streamscale.files.reading.opening import refuse_copies
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import Bar
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.copying import FileCopy
from streamscale.files.rewriting.destination import Destination
from streamscale.files.rewriting.layout import Layout
from streamscale.files.rewriting.rewrite import Rewrite
from streamscale.files.writing.rows import OutputRows
from streamscale.jobs import common, tap
from streamscale.jobs.bad_times import learn_in_time
from streamscale.jobs.fit import Fitting
from streamscale.jobs.saved_options import origin_of, remember
from streamscale.scalers.online import OnlineTransformer
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike
from streamscale.table.outputs import Column, Outputs
from streamscale.table.schema import Schema

_TWO_STEPS = "to scale all rows by the final statistics, run fit and then transform"


def checked_for_online(learner: Transformer, fit: Fitting) -> OnlineTransformer:
    """Refuse what cannot go with one pass in order."""
    if not isinstance(learner, OnlineTransformer):
        problem = "takes one method, for numbers; give --method just that, without columns"
    elif fit.workers.is_remote:
        problem = "takes the rows in order, in one process; leave out --scheduler"
    elif fit.incremental or (fit.output is not None and origin_of(learner).ledger is not None):
        problem = (
            "cannot skip the files that it has learned, as --incremental does; start a scaler "
            "with --save FILE, and go on with only the new files and --update FILE --save FILE"
        )
    elif tap.is_watched():
        problem = "has no one scaling for a page to show; leave out --report"
    else:
        return learner
    cause = ", as scale does with a scaler that forgets," if learner.checked.forgets else ""
    raise SettingsError(f"scaling online{cause} {problem}. Or, {_TWO_STEPS}")


def scale_online(
    files: Sequence[DataFile],
    destination: Destination,
    learner: OnlineTransformer,
    fit: Fitting,
    arguments: dict[str, Any],
    infer_types: bool,
    decimals: int | None,
) -> int:
    """Learn and write the files, and return the number of rows. `arguments` are those of
    `learn_transform`."""
    files = [replace(file, is_live=file.is_read_once) for file in files]
    refuse_copies(files, fit.options)
    choice = _choice_for(learner, fit)
    reader = fit.reader_for(learner, files, choice)
    fit.open_up(learner)
    compute = functools.partial(_scaled, learner, arguments)
    rewrite = _Online(
        reader.options,
        choice.schema,
        compute,
        infers_types=infer_types,
        decimals=decimals,
        reader=reader,
        learner=learner,
    )
    pipes = [file for file in files if file.is_live]
    if pipes and rewrite.needs_survey(files, destination.path):
        raise SettingsError(
            f"{destination.path} needs the types of all rows first, and {pipes[0]} can be read "
            "only once; if it ends, pass --spool-dir DIR to keep a copy of it there. Or write "
            "CSV, or JSON Lines with --no-infer-types or from --format jsonl"
        )
    n_rows = destination.write(files, rewrite, "Scaling", fit.progress)
    if flags := choice.found.booleans:
        log.info(
            "Scaled %s too, since a later row might have had another number than 0 and 1 "
            "(--exclude would leave such a column alone)",
            listing(flags, 8),
        )
    common.name_columns(learner)
    saved = {"schema": choice.schema.export(), "findings": choice.found.export()}
    remember(learner, reader, online=saved)
    return n_rows


def _choice_for(learner: Transformer, fit: Fitting) -> ColumnChoice:
    """Go on choosing where the last run ended, since a column may have been empty until then."""
    choice = common.choice_for(learner, fit.columns, fit.exclude)
    if (saved := origin_of(learner).online) is not None:
        try:
            schema, found = Schema.restored(saved["schema"]), Findings.restored(saved["findings"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the scaler's choice of columns is damaged ({error!r})") from None
        # The features differ if the scaler has learned elsewhere since.
        if schema.is_open and set(found.names) == set(learner.schema.named_features):
            choice = ColumnChoice(schema, is_new=True)
            choice.found = found
    choice.is_online = True
    return choice


def _scaled(learner: OnlineTransformer, arguments: dict[str, Any], part: Part) -> Outputs:
    learn = functools.partial(learner.learn_transform, **arguments)
    tables = list(map(as_table, learn_in_time(part, learner.checked.schema.time, learn)))
    outputs: Outputs = {}
    for position, name in enumerate(part.names):
        runs = [one.cells(position) if part.by_position else one.floats(name) for one in tables]
        values = runs[0] if len(runs) == 1 else np.concatenate([np.empty(0), *runs])
        outputs[name] = Column(name, np.asarray(values))
    return outputs


def _may_grow(reader: Reader, file: InputFile) -> bool:
    """Tell whether later rows may bring more features."""
    choice = reader.choice
    return choice.schema.is_open and (bool(choice.found.watched) or file.source.format == "jsonl")


@dataclass(frozen=True)
class _Online(Rewrite):
    """Chooses the features while it writes, by one `reader` for all files."""

    reader: Reader = field(kw_only=True)
    learner: Transformer = field(kw_only=True)

    def reader_of(self, files: Sequence[DataFile]) -> Reader:
        return self.reader.turned_to(files)

    def _opened(self, reader: Reader) -> Generator[InputFile]:
        with closing(reader.opened()) as files:
            for file in files:
                reader.choice.meet(file)
                if file.source.data_file.is_live and reader.choice.features:
                    self._report_or_refuse()  # The end may never come.
                elif not (reader.choice.features or _may_grow(reader, file)):
                    self._report_or_refuse()  # It refuses, before any row is written.
                yield file

    def _survey(self, reader: Reader, output: PathLike, keeps_folders: bool) -> Layout:
        """The types of the output depend on which columns will turn out to be features."""
        with closing(self._opened(reader)) as opened:
            may_grow = _may_grow(reader, next(opened))
        if may_grow:
            scout = reader.continued_on(reader.files, seeks_sentinels=False)
            deque(scout, maxlen=0)
            reader.choice.found = scout.choice.found
        return super()._survey(reader, output, keeps_folders)

    def _rows(
        self, reader: Reader, copies: Iterable[FileCopy], bar: Bar | None
    ) -> Generator[OutputRows]:
        yield from super()._rows(reader, copies, bar)
        # An error here still takes the output back.
        if reader.files[-1].path == self.reader.files[-1].path:
            if not self.learner.is_fitted:
                raise DataError(f"{named(self.reader.files)}: there are no rows to learn from")
            self._report_or_refuse()

    def _report_or_refuse(self) -> None:
        """Name the features, or raise if there is none."""
        self.reader.choice.report("Scaling", "Passing through")
