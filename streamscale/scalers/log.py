"""`LogTransformer`: sign(x) * log(1 + abs(x)), which takes any number."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import DataError
from streamscale.scalers.functions.numeric import NumericFunction, column_by_column
from streamscale.steps.fixed import FixedStep
from streamscale.steps.rows import RowFunction, RowNumbers, RowParts, RowRequest
from streamscale.steps.step import Context
from streamscale.steps.transformer import Transformer
from streamscale.table.block import Block
from streamscale.table.missing import Na
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


class Logarithm(NamedTuple):
    """It is the same for all slots."""

    unused: bool = False  # numba cannot take a tuple that is empty.

    def mapped(self, slot: int, x: float) -> float:
        return math.copysign(math.log1p(abs(x)), x)

    def unmapped(self, slot: int, y: float) -> float:
        return math.copysign(math.expm1(abs(y)), y)


@dataclass(frozen=True, eq=False)
class LogFunction(NumericFunction):
    @property
    def needs(self) -> Schema:
        is_known = self.inputs.schema.is_open and self.inputs.features.width
        return super().needs if is_known else self.inputs.schema

    def apply(self, block: Block, slots: Ints, *, inverse: bool = False) -> Block:
        if block.sparse is not None:
            raise DataError(self.inputs.sparse_error)
        return column_by_column(block, lambda _, values: self.map_column(values, 0, None, inverse))

    def _refuse_unlearned(self, block: Block, slots: Ints) -> None:
        """It takes any column."""

    def row_parts(self, request: RowRequest) -> RowParts:
        names = list(filter(self.inputs.schema.is_numeric, request.columns))
        function, slots = RowFunction(self.compiled, np.ones(1), False), np.zeros(len(names), int)
        return RowParts([RowNumbers(request.keys, names, slots, function)])

    def slopes(self) -> dict[Hashable, float]:
        return dict.fromkeys(self.inputs.schema.numeric or self.inputs.features.labels(), np.nan)


@dataclass(eq=False, repr=False)
class LogStep(FixedStep):
    @property
    def learned_schema(self) -> Schema:
        return self.features.schema if self.columns is None else self.schema

    def _schema(self) -> Schema:
        return Schema(self.columns)

    def _check(self, table: Table) -> None:
        self.derive(Context()).transform(table)

    def derive(self, context: Context) -> LogFunction:
        return LogFunction(self._inputs(context), Logarithm(), imputes=False)


class LogTransformer(Transformer):
    """Turn each value into sign(x) * log(1 + abs(x)). It learns nothing, so it needs no `fit`.

    Parameters
    ----------
    columns : The features to transform. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> LogTransformer().transform([[0], [9], [-99]]).ravel().round(3)
    array([ 0.   ,  2.303, -4.605])
    """

    def __init__(self, *, columns: Names | None = None, na: Na = None) -> None:
        self.columns = columns
        self.na = na

    def _step(self) -> LogStep:
        return LogStep()
