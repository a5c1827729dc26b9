"""`learn_transform`, which scales each row by the rows up to it, and the time of a stream."""

import abc
import copy
import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints, read_only
from streamscale.containers.axis import is_array
from streamscale.containers.dispatch import as_rows, as_table
from streamscale.errors import DataError, SettingsError, without_row_number
from streamscale.rollback import Rollback, restoring
from streamscale.scalers.functions.numeric import column_by_column, columns_of
from streamscale.scalers.rows import OnlinePlan, Stream, StreamLearner
from streamscale.stats import rowwise
from streamscale.stats.turns import Rows
from streamscale.steps import output
from streamscale.steps.function import Function
from streamscale.steps.step import Context, Step
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require
from streamscale.table.block import Block
from streamscale.table.features import Features
from streamscale.table.rows import Row, RowLearner, RowPlan
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table, numbering_rows
from streamscale.table.times import FARTHEST, NEVER, UNITS, TimeColumn


class Online(NamedTuple):
    """The checked arguments of `learn_transform`. As an observer of a statistic, it gives 0 to each
    value that is to have a result, and NaN to the others."""

    is_left: bool
    min_periods: int

    def before_commit(self, arrays: Any, row: Any, results: Floats) -> None:
        for position in range(len(results)):
            count = rowwise.seen_by(arrays, row, position, self.is_left).present
            results[position] = 0.0 if count >= self.min_periods else np.nan


def checked_online(closed: str = "right", min_periods: int = 2) -> Online:
    if type(closed) is str and type(min_periods) is int:  # This runs for each dict.
        return _remembered(closed, min_periods)
    return _checked(closed, min_periods)


def _checked(closed: str, min_periods: int) -> Online:
    is_left = settings.choice("closed", closed, ("right", "left")) == "left"
    return Online(is_left, settings.whole("min_periods", min_periods, 1))


_remembered = functools.lru_cache(_checked)


def checked_time(time: Any, time_unit: Any) -> TimeColumn | None:
    unit = settings.choice("time_unit", time_unit, UNITS)
    if time is None and unit != "s":
        raise SettingsError(
            "time_unit says how to read a time column; name it with --time or time="
        )
    names = settings.checked_columns(None if time is None else [time], "time")
    return None if names is None else TimeColumn(names[0], unit)


@dataclass(eq=False, repr=False)
class OnlineStep(Step):
    """A step of numbers that can scale each row as it learns it, and may follow a time column."""

    time: TimeColumn | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.newest = np.full(1, NEVER)  # The latest time of all rows.

    def _with_keys(self, schema: Schema, by: Names = ()) -> Schema:
        """Return the schema with the columns that are read but not scaled."""
        time = None if self.time is None else self.time.name
        if not (keys := tuple(by if time is None else [*by, time])):
            return schema
        if time in by:
            raise SettingsError(f"{time!r} is the time, so it cannot be a key to group by")
        for name in set(keys).intersection(schema.numeric or ()):
            use = "the time" if name == time else "a key to group by"
            raise SettingsError(f"{name!r} is {use}, so it cannot be scaled")
        return Schema(schema.numeric, keys=keys, time=time)

    def check_time(self, has_duration: bool) -> None:
        if has_duration and self.time is None:
            raise SettingsError(
                "a duration needs the time of each row; name its column with --time or time="
            )
        if self.time is not None and not has_duration:
            raise SettingsError(
                "nothing uses the time column; give halflife, window_size or expire a duration "
                "such as '90s' or '1h', since a plain number counts rows"
            )

    def observer(self, online: Online) -> Any:
        """Return what gives a row its results inside the kernels, or None if there is no such
        thing, and the function must be derived anew for each row."""
        return None

    def finish(self, results: Floats) -> None:
        """Change an observer's results in place, where the kernels cannot do all of the work."""

    @abc.abstractmethod
    def check_min_periods(self, min_periods: int) -> None:
        """Refuse a count of values that is never reached, since no row would get a result."""

    def _numbers_in(self, table: Table) -> Block:
        if table.is_interpreted:  # Files and topics may come straight to the step.
            self.check_table()
        return table.select(self.schema)

    @abc.abstractmethod
    def _learn_numbers(self, table: Table, numbers: Block, rows: Rows, rollback: Rollback) -> Any:
        """Update the statistic. Return the results of any observer, those of `numbers` first."""

    @abc.abstractmethod
    def _stream_learner(self, keys: Names, columns: Names, stream: Stream) -> StreamLearner | None:
        """Do what `row_learner` does. The numbers that the rows have come first in its `names`."""

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        rows = self._with_times(Rows(weights), table, rollback)
        self._learn_numbers(table, self._numbers_in(table), rows, rollback)

    def _with_times(self, rows: Rows, table: Table, rollback: Rollback) -> Rows:
        """This comes before the numbers are read, or a time column that the settings miss would
        be refused as a feature."""
        if self.time is None:
            return rows
        times: Ints = self.time.read(table, int(self.newest[0]))
        rollback.add(restoring(self.newest))
        counted = times if rows.weights is None else times[rows.weights > 0]
        self.newest[0] = counted.max(initial=self.newest[0])
        return rows._replace(times=times)

    def learn_transform(self, given: Table, table: Table, online: Online, undo: Rollback) -> Any:
        """Learn `table`, which is `given` without its `na` values. Return a container like the
        given one, with its numbers scaled."""
        if (observer := self.observer(online)) is None:
            numbers, results = self._refitting(table, online, undo)
        else:
            numbers, results = self._observed(table, observer, undo)
        self.finish(results)
        if all(panel.dtype == np.float64 for panel in numbers.panels):
            scaled = Block.of_results(numbers.names, results)
        else:
            scaled = column_by_column(numbers, lambda position, _: results[:, position])
        if given.names is not None or not self.takes_whole_table:
            return given.replaced(self.schema.numeric_positions(given.names), scaled)
        outputs = columns_of(scaled)  # This is an array, of which some columns are keys.
        return given.assembled([(at, outputs.get(n)) for at, n in enumerate(self._named(table))])

    def _observed(self, table: Table, observer: Any, rollback: Rollback) -> tuple[Block, Floats]:
        self.begin_learning(rollback)
        rows = self._with_times(Rows(observer=observer), table, rollback)
        numbers = self._numbers_in(table)
        return numbers, self._learn_numbers(table, numbers, rows, rollback)[:, : numbers.width]

    def _refitting(self, table: Table, online: Online, rollback: Rollback) -> tuple[Block, Floats]:
        if table.n_rows > 1:  # One copy takes less memory than the undoing of each row would.
            before = copy.deepcopy(self.learned())
            rollback.add(self.invalidate, lambda: vars(self).update(before))
        results = []
        for index in range(table.n_rows):
            row = table.take(slice(index, index + 1))
            with numbering_rows(range(index, index + 1)):
                function = self._function_for(row) if online.is_left and self.rows else None
                # The copy above undoes the later rows.
                _, (marks,) = self._observed(row, online, Rollback() if index else rollback)
                if not np.isnan(marks).all():
                    function = function or self._function_for(row)
                    outputs = function.outputs(self._named(row), strict=False)
                    # A mark is 0 where a result is due, and NaN where it is to be missing.
                    marks += [one.matrix()[0, 0] for one in outputs.values()]
            results.append(marks)
        return self._numbers_in(table), np.array(results)

    def _function_for(self, row: Table) -> Function:
        # Only a snapshot's function takes any group that it has not met.
        return self.derive(Context(is_snapshot=True, row=self._named(row)))

    def _named(self, table: Table) -> Table:
        return table.named_as(self.features, self.owner, self.schema)

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        return self._stream_learner(keys, columns, Stream(self.time, self.newest))

    def online_plan(self, keys: Names, online: Online) -> RowPlan | None:
        self.check_min_periods(online.min_periods)
        names, observer = list(filter(self.schema.is_numeric, keys)), self.observer(online)
        stream = Stream(self.time, self.newest, observer)
        learner = None if observer is None else self._stream_learner(keys, keys, stream)
        return learner and OnlinePlan(learner, len(names), self.finish)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.newest[0] = max(self.newest[0], other.newest[0])

    def export(self) -> Document:
        newest = int(self.newest[0])
        return super().export() | ({} if newest == NEVER else {"newest": newest})

    def restored(self, saved: Document) -> Step:
        step = cast(OnlineStep, super().restored(saved))
        if self.time is not None and step.rows:
            newest = saved["newest"]
            require(type(newest) is int and abs(newest) < FARTHEST, "newest is no time")
            step.newest[0] = newest
        return step


def with_known(names: Names, known: Features) -> list[Hashable]:
    """Return some names, and after them the known ones that they lack."""
    return list(dict.fromkeys([*names, *known.labels()]))


def with_absent(numbers: Block, known: Features) -> Block:
    """Add the known columns that some rows lack, for a statistic that must move on in them all."""
    names = with_known(numbers.names or (), known)
    if len(names) == numbers.width:
        return numbers
    absent = np.full((1, numbers.n_rows, len(names) - numbers.width), np.nan)
    return Block(names, numbers.n_rows, [*numbers.panels, read_only(absent)])


class OnlineTransformer(Transformer):
    """A transformer with an `OnlineStep`."""

    def learn_transform(self, X: Any, *, closed: str = "right", min_periods: int = 2) -> Any:
        """Learn a chunk or one dict, and return each row scaled by the rows up to it.

        With `closed="left"`, a row is scaled by the rows before it alone. A result is missing until
        its column, in its group, has `min_periods` values; one dict then lacks that key. If the
        call fails, the state is unchanged. A frozen scaler only transforms.
        """
        online = checked_online(closed, min_periods)
        if type(X) is dict or isinstance(X, Mapping):
            return self.transform_one(X) if self._frozen else self._learn_transform_one(X, online)
        if self._frozen:
            return self.transform(X)
        return output.in_container(self, X, self._learn_transform(X, online))

    def _learn_transform_one(self, x: Row, online: Online) -> dict[Any, Any]:
        row = x if type(x) is dict else dict(x)
        plan = self._plan_for(row, online)
        if plan is not None and (result := plan.run(row)) is not None:
            return result  # type: ignore[no-any-return]
        with without_row_number():
            result = self._learn_transform(row, online)
        is_numeric = self.schema.is_numeric
        return {name: y for name, y in result.items() if not (is_numeric(name) and y != y)}

    def _make_plan(self, keys: Names, learns: Any) -> RowPlan | None:
        if not isinstance(learns, Online):
            return super()._make_plan(keys, learns)
        step = cast(OnlineStep, self.step)
        step.check_table()
        return step.online_plan(keys, learns) if step.features.matches_keys(keys) else None

    def _learn_transform(self, X: Any, online: Online) -> Any:
        step, results = cast(OnlineStep, self.step), []
        X = np.asanyarray(X) if is_array(X) else X  # One on disk is then read only once.
        rows, in_own_form = as_rows(X, step.feature_axis)
        chunk = as_table(rows)
        step.check_min_periods(online.min_periods)
        if chunk.is_sparse:
            raise DataError("learn_transform cannot take sparse input; call .toarray() on it")

        def work(table: Table, weights: Floats | None, rollback: Rollback) -> None:
            results.append(in_own_form(step.learn_transform(chunk, table, online, rollback)))

        self._learn(step, X, None, sets_layout=type(X) is not dict, work=work)
        return results[0] if results else copy.copy(X)  # A chunk may have no rows.
