"""The transformer and the layer that the flags describe."""

import inspect
from typing import Any

import streamscale as ss
from streamscale.cli.flags import Values
from streamscale.errors import SettingsError, listing
from streamscale.registry import METHODS

_ENCODERS = [name for name, method in METHODS.items() if method.encodes]
_ENCODER_FLAGS = ("max_categories", "min_frequency")
_SETTING_OF_FLAG = {"power_method": "method"}


def scaler_from(given: Values, *, for_training: bool = False) -> Any:
    """Return a plain scaler where that is enough, and otherwise a `Preprocessor`."""
    settings = dict(given)
    methods = settings.pop("method", [])
    of_groups = ["by", "unseen", "expire", *(["time", "time_unit"] if "by" in settings else [])]
    grouping = {name: settings.pop(name) for name in of_groups if name in settings}
    if grouping and "by" not in grouping:
        raise SettingsError(f"--{next(iter(grouping))} applies only to groups; give --by")
    named = [(method, columns) for method, columns in methods if columns]
    bare = [method for method, columns in methods if not columns]
    numeric = _the_one([method for method in bare if method not in _ENCODERS]) or "standard"
    categorical = _the_one([method for method in bare if method in _ENCODERS])
    if for_training and (named or not settings.keys().isdisjoint(_ENCODER_FLAGS)):
        categorical = categorical or "onehot"  # `train_file` adds it to a plain scaler itself.
    used = dict.fromkeys([numeric, *(method for method, _ in named), *filter(None, [categorical])])
    for name in settings:
        if not any(_takes(method, name) for method in used):
            flag, chosen = name.replace("_", "-"), " or ".join(used)
            raise SettingsError(f"--{flag} does not apply to --method {chosen}")

    def transformer(method: str, columns: list[str] | None = None) -> Any:
        own = {_SETTING_OF_FLAG.get(k, k): v for k, v in settings.items() if _takes(method, k)}
        if method == "minmax" and "clip" in own and len(used) > 1:
            own["clip"] = bool(own["clip"])  # The bound is for another method.
        if method == "onehot" and for_training:  # Its features are sparse, so all can be kept.
            own.setdefault("max_categories", None)
        kind = getattr(ss, METHODS[method].class_name)
        if grouping and method not in _ENCODERS:
            return ss.GroupedScaler(kind(**own), **grouping, columns=columns)
        return kind(**own, columns=columns)

    if not named and categorical is None:
        return transformer(numeric)
    return ss.Preprocessor(
        [transformer(*step) for step in named] or None,
        numeric=transformer(numeric),
        categorical="passthrough" if categorical is None else transformer(categorical),
    )


def layer_from(task: str | None, given: Values) -> Any:
    """Return the layer that a model has by default, with the settings that were given."""
    from streamscale.models.tasks import LAYER_OF_TASK

    return LAYER_OF_TASK[task or "binary"](**given)


def _the_one(methods: list[str]) -> str | None:
    """Return the one method that was given without columns. It applies to all the rest."""
    if len(distinct := list(dict.fromkeys(methods))) > 1:
        raise SettingsError(
            f"--method gives {listing(distinct)} for the same columns; give one, or name the "
            f"columns of one, as in --method {distinct[0]}:A,B"
        )
    return methods[0] if methods else None


def _takes(method: str, flag: str) -> bool:
    parameters = inspect.signature(getattr(ss, METHODS[method].class_name)).parameters
    return _SETTING_OF_FLAG.get(flag, flag) in parameters
