"""NumPy arrays, nested lists and SciPy sparse matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamscale.errors import DataError
from streamscale.table.block import NOT_SPARSE, Block
from streamscale.table.numbers import as_array, as_floats
from streamscale.table.table import Piece, Table, flattened


def _check_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise DataError(
            f"expected a 2D array of rows by features, got shape {shape}. Reshape your data with "
            "reshape(-1, 1) if it is one feature, or with reshape(1, -1) if it is one row"
        )


class ArrayTable(Table):
    names = None

    def __init__(self, data: Any) -> None:
        if isinstance(data, np.ndarray):
            array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
        else:
            array = as_array(data, "the rows")
            if array.ndim == 0:
                raise DataError(
                    f"expected an array, a frame or a list of rows, got {type(data).__name__}"
                )
        if array.shape == (0,):
            array = array.reshape(0, 0)
        _check_matrix(array.shape)
        self._array = array
        self.n_rows, self.width = array.shape

    def numbers(self, positions: list[int] | None) -> Block:
        return Block.of_matrix(None, as_floats(self._array, None))

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        return block.matrix()

    def _cells(self, position: int) -> Any:
        column = self._array[:, position]
        if column.dtype.kind == "c":
            as_floats(column, None)  # This raises the error.
        return column.tolist() if isinstance(column, np.ma.MaskedArray) else column

    def assembled(self, pieces: Sequence[Piece]) -> Any:
        pieces = flattened(pieces)
        parts = [self._array[:, at, None] if new is None else new.matrix() for at, new in pieces]
        has_text = any(part.dtype.kind not in "biuf" for part in parts)
        return np.concatenate(parts, axis=1, dtype=object if has_text else None)


class SparseTable(Table):
    names = None
    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        _check_matrix(matrix.shape)
        self._matrix = matrix
        self.n_rows, self.width = matrix.shape

    def leaves_out(self, names: Any) -> bool:
        return True

    def numbers(self, positions: list[int] | None) -> Block:
        matrix = self._matrix.tocsr()
        values = as_floats(matrix.data[:, None], None)[:, 0]
        indices = [np.ascontiguousarray(part) for part in (matrix.indices, matrix.indptr)]
        parts = np.ascontiguousarray(values), *indices
        matrix = type(matrix)(parts, shape=matrix.shape)
        try:
            matrix.check_format()  # Kernels trust the indices.
        except ValueError as error:
            raise DataError(f"the sparse matrix is malformed: {error}") from None
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Block(None, self.n_rows, [], matrix)

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        return block.sparse.asformat(self._matrix.format)

    def _cells(self, position: int) -> Any:
        raise DataError(NOT_SPARSE)
