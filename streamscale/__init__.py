"""Exact, fast feature scaling for data that never fits in memory.

The names listed here are the public API; the modules that define them are internal.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from streamscale.registry import METHODS as _METHODS

__version__ = "0.2.0"

# Each name is imported on first use, so that `import streamscale` loads nothing heavy.
_NAMES_BY_MODULE = {
    "compose.chain.chain": ["Chain"],
    "compose.preprocessor": ["Preprocessor"],
    "encoders.cross": ["Cross"],
    "errors": ["DataError", "FileError", "NotFittedError", "SettingsError", "StreamscaleError"],
    "importing.river": ["from_river"],
    "importing.sklearn": ["from_sklearn"],
    "jobs.batches": ["Batches"],
    "jobs.evaluate": ["evaluate_file"],
    "jobs.fit": ["fit_file"],
    "jobs.predict": ["predict_file"],
    "jobs.read": ["read_chunks"],
    "jobs.scale": ["scale_file"],
    "jobs.train": ["train_file"],
    "jobs.transform": ["transform_file"],
    "models.layer": ["LinearRegression", "SingleLayer", "SoftmaxRegression"],
    "models.scaled": ["ScaledClassifier", "ScaledRegressor"],
    "saving": ["from_dict", "load"],
    "scalers.grouped": ["GroupedScaler"],
    "threads": ["set_threads"],
    "steps.merging": ["merge"],
}

if _TYPE_CHECKING:
    from streamscale.compose.chain.chain import Chain as Chain
    from streamscale.compose.preprocessor import Preprocessor as Preprocessor
    from streamscale.encoders.cross import Cross as Cross
    from streamscale.encoders.dates import DatetimeEncoder as DatetimeEncoder
    from streamscale.encoders.hashing import FeatureHasher as FeatureHasher
    from streamscale.encoders.onehot import OneHotEncoder as OneHotEncoder
    from streamscale.encoders.ordinal import OrdinalEncoder as OrdinalEncoder
    from streamscale.errors import DataError as DataError
    from streamscale.errors import FileError as FileError
    from streamscale.errors import NotFittedError as NotFittedError
    from streamscale.errors import SettingsError as SettingsError
    from streamscale.errors import StreamscaleError as StreamscaleError
    from streamscale.importing.river import from_river as from_river
    from streamscale.importing.sklearn import from_sklearn as from_sklearn
    from streamscale.jobs.batches import Batches as Batches
    from streamscale.jobs.evaluate import evaluate_file as evaluate_file
    from streamscale.jobs.fit import fit_file as fit_file
    from streamscale.jobs.predict import predict_file as predict_file
    from streamscale.jobs.read import read_chunks as read_chunks
    from streamscale.jobs.scale import scale_file as scale_file
    from streamscale.jobs.train import train_file as train_file
    from streamscale.jobs.transform import transform_file as transform_file
    from streamscale.models.layer import LinearRegression as LinearRegression
    from streamscale.models.layer import SingleLayer as SingleLayer
    from streamscale.models.layer import SoftmaxRegression as SoftmaxRegression
    from streamscale.models.scaled import ScaledClassifier as ScaledClassifier
    from streamscale.models.scaled import ScaledRegressor as ScaledRegressor
    from streamscale.saving import from_dict as from_dict
    from streamscale.saving import load as load
    from streamscale.scalers.bins import KBinsDiscretizer as KBinsDiscretizer
    from streamscale.scalers.clipper import Clipper as Clipper
    from streamscale.scalers.grouped import GroupedScaler as GroupedScaler
    from streamscale.scalers.log import LogTransformer as LogTransformer
    from streamscale.scalers.maxabs import MaxAbsScaler as MaxAbsScaler
    from streamscale.scalers.mean import MeanNormalizer as MeanNormalizer
    from streamscale.scalers.minmax import MinMaxScaler as MinMaxScaler
    from streamscale.scalers.power import PowerTransformer as PowerTransformer
    from streamscale.scalers.quantile import QuantileTransformer as QuantileTransformer
    from streamscale.scalers.robust import RobustScaler as RobustScaler
    from streamscale.scalers.standard import StandardScaler as StandardScaler
    from streamscale.steps.merging import merge as merge
    from streamscale.threads import set_threads as set_threads
else:
    _MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
    _MODULE_OF |= {method.class_name: method.module for method in _METHODS.values()}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'streamscale' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"streamscale.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
