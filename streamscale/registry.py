"""The methods of scaling and encoding. One line here makes a class public, lets it be saved and
loaded, and offers it as a `--method`. Nothing is imported until it is used."""

from typing import NamedTuple


class Method(NamedTuple):
    module: str
    class_name: str
    takes: str = "numbers"  # Or "text" or "dates". Without named columns, it gets all of those.


METHODS = {
    "standard": Method("scalers.standard", "StandardScaler"),
    "minmax": Method("scalers.minmax", "MinMaxScaler"),
    "mean": Method("scalers.mean", "MeanNormalizer"),
    "maxabs": Method("scalers.maxabs", "MaxAbsScaler"),
    "robust": Method("scalers.robust", "RobustScaler"),
    "quantile": Method("scalers.quantile", "QuantileTransformer"),
    "power": Method("scalers.power", "PowerTransformer"),
    "clip": Method("scalers.clipper", "Clipper"),
    "log": Method("scalers.log", "LogTransformer"),
    "bins": Method("scalers.bins", "KBinsDiscretizer"),
    "onehot": Method("encoders.onehot", "OneHotEncoder", "text"),
    "ordinal": Method("encoders.ordinal", "OrdinalEncoder", "text"),
    "hash": Method("encoders.hashing", "FeatureHasher", "text"),
    "date": Method("encoders.dates", "DatetimeEncoder", "dates"),
}
