"""Take a fitted transformer or model to where it is served: SQL, ONNX or plain Python.

Each function takes the estimator, or the path of a saved one. What a target cannot express is
refused with a `DataError` that names it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamscale.errors import missing_extra

if TYPE_CHECKING:
    import onnx

__all__ = ["to_onnx", "to_python", "to_sql"]


def to_sql(
    estimator: Any,
    *,
    table: str = "data",
    dialect: str = "duckdb",
    schema: str | None = None,
    keep: Sequence[str] = (),
) -> str:
    """Return one SELECT of the output features, or of `prediction` and `probability`.

    Parameters
    ----------
    table : The table or view that holds the raw rows. A dot in it is a part of its name.
    dialect : "duckdb", "sqlite" or "postgres".
    schema : The database schema that holds the table.
    keep : Columns to put before the results as they are, such as an id.
    """
    try:
        from streamscale.export.sql import sql_of
    except ModuleNotFoundError as error:
        raise missing_extra("sqlglot", "sql") from error
    from streamscale.export.plan import plan_of

    return sql_of(plan_of(estimator), table, dialect, schema, keep)


def to_onnx(estimator: Any) -> "onnx.ModelProto":
    """Return an ONNX model that computes in float64.

    If all input columns are numbers, it has one input `X` of shape (rows, features). Otherwise it
    has an input of shape (rows,) for each column, in which categories and keys are strings. Its
    output is `features`; or `prediction` and, for a classifier, `probability` and `probabilities`.
    """
    try:
        from streamscale.export.onnx import onnx_of
    except ModuleNotFoundError as error:
        raise missing_extra("onnx", "onnx") from error
    from streamscale.export.plan import plan_of

    return onnx_of(plan_of(estimator))


def to_python(estimator: Any) -> str:
    """Return the text of a module that needs only the standard library.

    It has `transform(row)`, or `predict(row)` and for a classifier `predict_proba(row)`. A row is
    a dict.
    """
    from streamscale.export.plan import plan_of
    from streamscale.export.python import python_of

    return python_of(plan_of(estimator))
