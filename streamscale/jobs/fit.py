"""A scaler from files, in one pass."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from streamscale import stores
from streamscale.errors import DataError, SettingsError, log
from streamscale.files.locations.data_file import DataFile, named, rereadable
from streamscale.files.locations.paths import Data, expand
from streamscale.files.locations.replacing import check_output
from streamscale.files.options import Options, Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.ledger import Ledger, refuse_pipes
from streamscale.files.reading.opening import refuse_copies, refuse_idle_flags
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common, tap
from streamscale.jobs.saved_options import as_learned, check_new_na, origin_of, remember
from streamscale.jobs.workers import Workers
from streamscale.scalers.standard import StandardScaler
from streamscale.steps.merging import are_alike
from streamscale.steps.passes import first_pass, other_passes
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document
from streamscale.stores.base import PathLike
from streamscale.wording import counted, with_value, without_repeated_notes


def fit_file(
    data: Data,
    scaler: Transformer | PathLike | None = None,
    *,
    output: PathLike | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    freeze: bool = False,
    incremental: bool = False,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Transformer:
    """Return a scaler that has learned the files, and save it to `output` if that is given.

    Learning goes on from a copy of `scaler`, a `StandardScaler` by default. The features are
    `columns`, or those that the scaler has, or else the columns not in `exclude` that suit it:
    the numeric ones for a scaler, the text for an encoder, and both for a `Preprocessor`.

    With `incremental`, it goes on from `output` if that exists, and skips the files that it has
    already learned.
    """
    files = expand(data)
    fit = Fitting(Options.of(reading), output, columns, exclude, freeze, incremental, progress)
    return fit.run(files, scaler)


@dataclass(frozen=True)
class Fitting:
    """The arguments of a fit, as `fit_file` and the commands have them."""

    options: Options
    output: PathLike | None = None
    columns: common.Columns = None
    exclude: common.Columns = None
    freeze: bool = False
    incremental: bool = False
    progress: bool = True
    unfreeze: bool = False
    workers: Workers = field(default_factory=Workers)
    is_command: bool = False

    def run(self, files: Sequence[DataFile], scaler: Transformer | PathLike | None) -> Transformer:
        with self.started(files, scaler) as learner, contextlib.ExitStack() as stack:
            if learner.checked.n_passes > 1:
                files = stack.enter_context(rereadable(files, None))
            return self.finished(self.learned(learner, files))

    @contextlib.contextmanager
    def started(
        self, files: Sequence[DataFile], scaler: Transformer | PathLike | None
    ) -> Iterator[Transformer]:
        """Yield the scaler to go on from, while no other run can save to the output."""
        check_output(self.output, files, "incremental scaler")
        refuse_idle_flags(files, self.options)
        # A saved scaler is loaded under the lock, or else another run's rows could be lost.
        with stores.exclusive(self.output):
            learner = self._start(None if scaler is None else common.scaler_of(scaler))
            if origin_of(learner).ledger is None:  # Only then is the output's list of files lost.
                check_output(self.output, [], "scaler")
            yield learner

    def learned(self, learner: Transformer, files: Sequence[DataFile]) -> Transformer:
        if self.incremental:
            learner.checked.refuse_passes()
        ledger = self._ledger_for(learner, files)
        if ledger is None:
            choice, new = common.choice_for(learner, self.columns, self.exclude), files
            refuse_copies(files, self.options)  # A ledger looks for copies itself.
        else:
            choice, new = ledger.choice, self._unlearned(ledger, files)
        reader = self.reader_for(learner, new, choice)
        if new:
            learner = self._learn(learner, reader)
        for file in new:
            file.check_unchanged()
        remember(learner, reader, None if ledger is None else ledger.export())
        return learner

    def finished(self, learner: Transformer) -> Transformer:
        if self.freeze:
            learner.freeze()
        if self.output is not None:
            learner.save(self.output)
            stores.store_of(self.output).remove_drafts([self.output])
        return learner

    def reader_for(
        self, learner: Transformer, files: Sequence[DataFile], choice: ColumnChoice
    ) -> Reader:
        # A saved choice does not say which of its keys is the time.
        choice.schema = replace(choice.schema, time=learner.schema.time)
        reader = Reader(files, as_learned(self.options, learner), choice)
        check_new_na(reader.options)
        return reader

    def open_up(self, learner: Transformer) -> None:
        """Let a scaler learn whichever columns the reader gives it."""
        if learner.frozen and not self.unfreeze:
            learner.step.for_learning()  # An imported scaler may say that it cannot.
            raise DataError(
                "the scaler is frozen; pass --unfreeze, or call unfreeze(), to go on learning"
            )
        if not learner.unfreeze().checked.keeps_columns:
            learner.columns = None

    def _start(self, given: Transformer | None) -> Transformer:
        """Return a copy of the scaler to go on from: the given one or, in an incremental fit
        that is not the first, the output."""
        if self.incremental and (self.output is None or self.output == "-"):
            raise SettingsError("--incremental needs a file in which to save the scaler")
        if not self.incremental or not stores.exists(self.output or ""):
            return StandardScaler() if given is None else copy.deepcopy(given)
        if not isinstance(saved := common.loaded(self.output), Transformer):
            raise DataError(f"{self.output} is a {saved}, and --incremental needs a scaler")
        if (ledger := origin_of(saved).ledger) is None:
            if given is not None and given.is_fitted:  # With --update, all files count as new.
                return copy.deepcopy(given)
            raise SettingsError(
                f"{self.output} was not made with --incremental, so it does not know which files "
                f"it has learned; delete it to learn all files afresh, or name only new files "
                f"and add {with_value('--update', str(self.output))}"
            )
        if given is not None and given.na is None and saved.na is not None:
            given = given.clone({"na": saved.na}, include_attributes=True)  # From an earlier --na.
        if given is not None and not are_alike(given, saved):
            raise SettingsError(
                f"{self.output} is a {saved.describe()}, not a {given.describe()}; leave out the "
                "method and its settings, or delete the file to learn all files afresh"
            )
        self._check_flags(ledger, given)
        return saved

    def _flags(self, scaler: Transformer | None) -> Document:
        """Return the --columns and --exclude that were given, or a new scaler's own columns."""
        own = None if scaler is None or scaler.is_fitted else scaler.checked.columns
        given = {
            "columns": common.names_of(self.columns) or own,
            "exclude": common.names_of(self.exclude),
        }
        return {flag: list(names) for flag, names in given.items() if names}

    def _check_flags(self, ledger: Document, given: Transformer | None) -> None:
        if (flags := self._flags(given)) and flags != ledger.get("flags"):
            raise SettingsError(
                f"{self.output} was started with other --columns or --exclude; leave these out, "
                "or delete the file to learn all files afresh"
            )

    def _ledger_for(self, learner: Transformer, files: Sequence[DataFile]) -> Ledger | None:
        """Return the list of files to keep. One that exists is kept up by every later fit."""
        saved = origin_of(learner).ledger
        if self.output is None or self.output == "-" or not (self.incremental or saved):
            return None
        if self.incremental:
            refuse_pipes(files)
        if saved is None:
            choice = common.choice_for(learner, self.columns, self.exclude)
            return Ledger(self.output, self._flags(learner), choice)
        self._check_flags(saved, None)
        return Ledger.restored(saved, self.output)

    def _unlearned(self, ledger: Ledger, files: Sequence[DataFile]) -> Sequence[DataFile]:
        """Enter the files in the ledger, and return those that are to be learned."""
        stored = [file.pinned() for file in files if not file.is_pipe]
        new = ledger.add(stored, self.options, allows_change=not self.incremental)
        n_known = len(stored) - len(new)
        log.info("Learning %s; %s already learned", counted(len(new), "new file"), f"{n_known:,}")
        paths = {file.path: file for file in new}
        return [paths.get(file.path, file) for file in files if file.is_pipe or file.path in paths]

    def _learn(self, learner: Transformer, reader: Reader) -> Transformer:
        self.open_up(learner)

        def learn_again(later: Transformer) -> Transformer:
            again = reader.continued_on(reader.files, seeks_sentinels=False)
            with tap.listening(None):
                return self.workers.learn(later, again, self.progress)

        with without_repeated_notes():
            first = self.workers.learn(first_pass(learner), reader, self.progress)
            learner = other_passes(learner, first, learn_again)
        # A day without rows must not stop a daily job.
        if reader.is_empty and not (self.incremental and learner.is_fitted):
            raise DataError(f"{named(reader.files)}: there are no rows to learn from")
        # A `Preprocessor` that the user has made keeps its own rule, by which these are features.
        if self.is_command or not learner.checked.schema.takes_text:
            reader.choice.leave_out_booleans()
        learner.step.drop(reader.choice.found.passed)
        verb = "Preparing" if learner.schema.categorical else "Scaling"
        used, unchanged = common.used_by(learner), common.unchanged_by(learner)
        reader.choice.report(verb, "Passing through", used, unchanged)
        common.name_columns(learner)
        return learner
