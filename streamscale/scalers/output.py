"""scikit-learn's output protocol: the names and the container of a transformed chunk."""

import abc
import sys
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamscale import settings
from streamscale.errors import DataError, SettingsError, listing
from streamscale.estimator import Estimator
from streamscale.inputs.block import Chunk
from streamscale.inputs.dispatch import as_chunk
from streamscale.scalers.state import Config, State


def _made_up_names(positions: Iterable[Any]) -> list[Any]:
    return [f"x{position}" for position in positions]


class Output(Estimator[State, Config], abc.ABC):
    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return "pandas" or "polars" frames, or by "default" what came in."""
        if transform is not None:
            kind = settings.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": kind}
        return self

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the output's columns, which are those of the input.

        Like a frame, `input_features` may hold any of the learned names, in any order.
        """
        state = self._learned()
        features = state.features
        if input_features is None:
            names = state.layout or features.names or _made_up_names(range(features.width))
        else:
            names = list(input_features)
            if features.names is None:
                if len(names) != features.width:
                    raise DataError(
                        "input_features should have length equal to number of features "
                        f"({features.width}), got {len(names)}"
                    )
            elif self._config().columns is None and not features.slots.keys() >= set(names):
                raise DataError(
                    f"input_features is not equal to feature_names_in_: {listing(features.names)}"
                )
        return np.fromiter(names, dtype=object, count=len(names))

    def _container(self) -> str:
        if chosen := self.__dict__.get("_sklearn_output_config"):
            return str(chosen["transform"])
        get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
        return str(get_config()["transform_output"]) if get_config else "default"

    def _wrapped(self, result: Any) -> Any:
        container = self._container()
        if container == "default" or isinstance(result, Chunk | dict | list):
            return result
        if hasattr(result, "tocsr"):
            raise SettingsError(
                f"{container} output does not support sparse data; "
                'call set_output(transform="default")'
            )
        import narwhals.stable.v2 as nw

        features, given = self._learned().features, as_chunk(result).names
        if given is None:
            names = list(features.names or self.get_feature_names_out())
            if container == "pandas":
                import pandas as pd

                return pd.DataFrame(result, columns=names, copy=False)
            return nw.from_numpy(result, list(map(str, names)), backend="polars").to_native()
        frame = nw.from_native(result, eager_only=True)
        wrapped: Any = frame.to_pandas() if container == "pandas" else frame.to_polars()
        if features.names is None:  # The columns must agree with `get_feature_names_out`.
            positions = range(features.width)
            wrapped.columns = _made_up_names(given if set(given) <= set(positions) else positions)
        return wrapped
