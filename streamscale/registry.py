"""The methods of scaling and encoding. One line here makes a class public, lets it be saved and
loaded, and offers it as a `--method`. Nothing is imported until it is used."""

from typing import NamedTuple


class Method(NamedTuple):
    module: str
    class_name: str
    encodes: bool = False  # If so, it is for text, and otherwise for numbers.


METHODS = {
    "standard": Method("scalers.standard", "StandardScaler"),
    "minmax": Method("scalers.minmax", "MinMaxScaler"),
    "mean": Method("scalers.mean", "MeanNormalizer"),
    "maxabs": Method("scalers.maxabs", "MaxAbsScaler"),
    "robust": Method("scalers.robust", "RobustScaler"),
    "quantile": Method("scalers.quantile", "QuantileTransformer"),
    "power": Method("scalers.power", "PowerTransformer"),
    "onehot": Method("encoders.onehot", "OneHotEncoder", encodes=True),
    "ordinal": Method("encoders.ordinal", "OrdinalEncoder", encodes=True),
}
