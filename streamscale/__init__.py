"""Exact, fast feature scaling for data that never fits in memory.

The names listed here are the public API; the modules that define them are internal.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from streamscale.errors import (
    DataError,
    FileError,
    NotFittedError,
    SettingsError,
    StreamscaleError,
)

if _TYPE_CHECKING:
    from streamscale.jobs.fit import fit_file
    from streamscale.jobs.predict import predict_file
    from streamscale.jobs.read import read_chunks
    from streamscale.jobs.train import train_file
    from streamscale.jobs.transform import transform_file
    from streamscale.models.layer import SingleLayer
    from streamscale.models.scaled import ScaledClassifier
    from streamscale.saving import from_dict, load
    from streamscale.scalers.maxabs import MaxAbsScaler
    from streamscale.scalers.mean import MeanNormalizer
    from streamscale.scalers.minmax import MinMaxScaler
    from streamscale.scalers.robust import RobustScaler
    from streamscale.scalers.standard import StandardScaler
    from streamscale.threads import set_threads
    from streamscale.transformers.merging import merge

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "FileError",
    "MaxAbsScaler",
    "MeanNormalizer",
    "MinMaxScaler",
    "NotFittedError",
    "RobustScaler",
    "ScaledClassifier",
    "SettingsError",
    "SingleLayer",
    "StandardScaler",
    "StreamscaleError",
    "fit_file",
    "from_dict",
    "load",
    "merge",
    "predict_file",
    "read_chunks",
    "set_threads",
    "train_file",
    "transform_file",
]

# Each name is imported on first use, so that `import streamscale` loads nothing heavy.
_HOMES = {
    "MaxAbsScaler": "scalers.maxabs",
    "MeanNormalizer": "scalers.mean",
    "MinMaxScaler": "scalers.minmax",
    "RobustScaler": "scalers.robust",
    "ScaledClassifier": "models.scaled",
    "SingleLayer": "models.layer",
    "StandardScaler": "scalers.standard",
    "fit_file": "jobs.fit",
    "from_dict": "saving",
    "load": "saving",
    "merge": "transformers.merging",
    "predict_file": "jobs.predict",
    "read_chunks": "jobs.read",
    "set_threads": "threads",
    "train_file": "jobs.train",
    "transform_file": "jobs.transform",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamscale' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"streamscale.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
