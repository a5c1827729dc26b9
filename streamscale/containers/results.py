"""Predictions as a series or a frame, from the same library and with the index of the input."""

import sys
from typing import Any

from numpy.typing import NDArray


def _other_library(frame: Any) -> Any:
    """Return narwhals' name for the frame's library, unless that is pandas or it is no frame."""
    pandas = sys.modules.get("pandas")
    if not hasattr(type(frame), "columns") or (pandas and isinstance(frame, pandas.DataFrame)):
        return None
    return type(frame).__module__.partition(".")[0]


def _index_of(frame: Any) -> Any:
    return frame.index.view() if hasattr(frame, "iloc") else None


def series_like(frame: Any, values: NDArray[Any]) -> Any:
    if backend := _other_library(frame):
        import narwhals.stable.v2 as nw

        return nw.new_series("", values, backend=backend).to_native()
    import pandas as pd

    return pd.Series(values, index=_index_of(frame))


def frame_like(frame: Any, columns: dict[Any, NDArray[Any]]) -> Any:
    if backend := _other_library(frame):
        import narwhals.stable.v2 as nw

        named = {str(name): values for name, values in columns.items()}
        return nw.from_dict(named, backend=backend).to_native()
    import pandas as pd

    return pd.DataFrame(columns, index=_index_of(frame))
