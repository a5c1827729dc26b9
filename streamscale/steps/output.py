"""scikit-learn's output protocol: the names and the container of a transformed chunk."""

import sys
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamscale.containers.dispatch import as_table
from streamscale.errors import DataError, SettingsError, listing, not_fitted
from streamscale.estimator import Estimator
from streamscale.steps.step import Step
from streamscale.table.block import Block
from streamscale.table.table import Table

AnyTransformer = Estimator[Step, Step]


def _made_up_names(positions: Iterable[Any]) -> list[Any]:
    return [f"x{position}" for position in positions]


def names_out(transformer: AnyTransformer, input_features: Any = None) -> NDArray[Any]:
    features, checked = transformer.state.features, transformer.checked
    function = transformer.state.function()
    given = function.input_names if input_features is None else list(input_features)
    shown = given
    if features.names is None:
        if len(given) != features.width:
            raise DataError(
                "input_features should have length equal to number of features "
                f"({features.width}), got {len(given)}"
            )
        shown = _made_up_names(given) if input_features is None else given
        given = range(features.width)
    elif (
        checked.learns
        and not checked.columns
        and not {*features.slots, *checked.schema.keys} >= set(given)
    ):
        raise DataError(
            f"input_features is not equal to feature_names_in_: {listing(features.names)}"
        )
    names_of = function.feature_names if function.is_sparse else function.output_names
    names = [
        output if features.names else _renamed(output, name, label)
        for name, label in zip(given, shown, strict=True)
        if function.model_columns([name]) or (function.is_shown(name) and not function.is_sparse)
        for output in names_of(name)
    ]
    names += [output for key in function.added for output in names_of(key)]
    if not (names or transformer.is_fitted) and input_features is None:
        raise not_fitted(f"this {transformer} has met no columns: pass input_features, or call fit")
    return np.fromiter(names, dtype=object, count=len(names))


def _renamed(output: Any, position: Any, name: Any) -> Any:
    """Call an output of an unnamed column, such as "0=Graz", after the name given for it."""
    return name if output == position else f"{name}{output.removeprefix(str(position))}"


def in_container(transformer: AnyTransformer, X: Any, result: Any) -> Any:
    """Return the result for `X` in the frame that `set_output` or scikit-learn's config chose."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    container = get_config()["transform_output"] if get_config else "default"
    if chosen := vars(transformer).get("_sklearn_output_config"):
        container = chosen["transform"]
    if container == "default" or isinstance(result, Table | Block | dict | list):
        return result
    if hasattr(result, "tocsr"):
        raise SettingsError(
            f'{container} output does not support sparse data; call set_output(transform="default")'
        )
    if not hasattr(type(result), "columns"):
        transformer.checked.check_table(f"{container} output")
    import narwhals.stable.v2 as nw

    features, given = transformer.state.features, as_table(result).names
    if given is None:
        if not features.width:  # It needs no fit, but only the columns that it has met have names.
            transformer = cast(Any, transformer.unfitted_copy()).fit(X)
        names = list(names_out(transformer, transformer.state.features.names))
        if container == "pandas":
            import pandas as pd

            return pd.DataFrame(result, columns=names, copy=False)
        return nw.from_numpy(result, list(map(str, names)), backend="polars").to_native()
    frame = nw.from_native(result, eager_only=True)
    wrapped: Any = frame.to_pandas() if container == "pandas" else frame.to_polars()
    if features.names is None:  # The columns must agree with `get_feature_names_out`.
        is_by_position = set(given) <= set(range(features.width))
        wrapped.columns = _made_up_names(given) if is_by_position else list(names_out(transformer))
    return wrapped
