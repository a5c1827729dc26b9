"""The transformer and the layer that the flags describe."""

import inspect
import itertools
from typing import Any

import streamscale as ss
from streamscale.cli.flags import Values
from streamscale.errors import SettingsError, listing, log
from streamscale.registry import METHODS

Methods = tuple[str, ...]  # These are applied in turn.

_ENCODER_FLAGS = ("max_categories", "min_frequency")
_SETTING_OF_FLAG = {"power_method": "method", "date_parts": "parts"}


def saved_scaler(scaling: Values, update: str | None, if_fitted: str) -> str | None:
    """Return the path of --scaler, if that is given. `if_fitted` says what the command does with
    a scaler that has learned rows and is not frozen."""
    if (path := scaling.get("scaler")) is None:
        return None
    if others := [name for name in scaling if name != "scaler"] or (update and ["update"]):
        raise SettingsError(
            f"--scaler gives the methods and their settings, so it cannot go with "
            f"--{others[0].replace('_', '-')}; leave out one of the two"
        )
    from streamscale.jobs.common import scaler_of

    if (scaler := scaler_of(path)).is_fitted and not scaler.frozen:
        log.info("%s has learned rows already, and is not frozen: %s", path, if_fitted)
    return str(path)


def scaler_from(given: Values, *, for_training: bool = False) -> Any:
    """Return a plain scaler where that is enough, and otherwise a `Preprocessor`."""
    settings = dict(given)
    methods, crosses = settings.pop("method", []), settings.pop("cross", [])
    crosses = list(map(list, dict.fromkeys(map(tuple, crosses))))
    for chain, _ in methods:
        _refuse_wrong_order(chain)
    if for_training:  # A missing number then stands for the mean, as after any other method.
        methods = [((*x, "standard") if x[-1] in ("log", "clip") else x, on) for x, on in methods]
    of_groups = ["by", "unseen", "expire", *(["time", "time_unit"] if "by" in settings else [])]
    grouping = {name: settings.pop(name) for name in of_groups if name in settings}
    if grouping and "by" not in grouping:
        raise SettingsError(f"--{next(iter(grouping))} applies only to groups; give --by")
    named = _with_one_hasher([(chain, columns) for chain, columns in methods if columns])
    numeric = _the_one(methods, "numbers") or ("standard",)
    categorical, dates = _the_one(methods, "text"), _the_one(methods, "dates")
    named = [(dates, None), *named] if dates else named
    is_mixed = bool(named or crosses)
    if for_training and (is_mixed or not settings.keys().isdisjoint(_ENCODER_FLAGS)):
        categorical = categorical or ("onehot",)  # `train_file` adds it to a plain scaler itself.
    used = dict.fromkeys(
        [*numeric, *(x for chain, _ in named for x in chain), *(categorical or ())]
    )
    for name in settings:
        if not any(_takes(method, name) for method in used):
            flag, chosen = name.replace("_", "-"), " or ".join(used)
            raise SettingsError(f"--{flag} does not apply to --method {chosen}")
    if grouping and not any(_takes(method, "impute") for method in used):
        raise SettingsError(f"--by does not apply to --method {' or '.join(used)}")

    def step(method: str, columns: list[str] | None = None) -> Any:
        own = {_SETTING_OF_FLAG.get(k, k): v for k, v in settings.items() if _takes(method, k)}
        if method == "minmax" and "clip" in own and len(used) > 1:
            own["clip"] = bool(own["clip"])  # The bound is for another method.
        if method == "onehot" and for_training:  # Its features are sparse, so all can be kept.
            own.setdefault("max_categories", None)
        kind = getattr(ss, METHODS[method].class_name)
        if grouping and _takes(method, "impute"):  # Only the scalers have that, and go by group.
            return ss.GroupedScaler(kind(**own), **grouping, columns=columns)
        return kind(**own, columns=columns)

    def transformer(chain: Methods, columns: list[str] | None = None) -> Any:
        if len(chain) == 1:
            return step(chain[0], columns)
        return ss.Chain(list(map(step, chain)), columns=columns)

    if not is_mixed and categorical is None:
        return transformer(numeric)
    steps = [transformer(*pair) for pair in named] + [ss.Cross(columns=pair) for pair in crosses]
    return ss.Preprocessor(
        steps or None,
        numeric=transformer(numeric),
        categorical="passthrough" if categorical is None else transformer(categorical),
    )


def _refuse_wrong_order(chain: Methods) -> None:
    for earlier, later in itertools.pairwise(chain):
        if earlier in ("date", "hash") or later == "date":
            problem = "is given alone; its results are encoded like any others"
            raise SettingsError(f"--method {'hash' if earlier == 'hash' else 'date'} {problem}")
        if METHODS[later].takes == "text" and earlier != "bins":
            raise SettingsError(
                f"{later} takes categories, and {earlier} gives numbers; put bins between them"
            )


def _with_one_hasher(named: list[tuple[Methods, Any]]) -> list[tuple[Methods, Any]]:
    """All hashed columns share their outputs."""
    hashed = [name for chain, columns in named if chain == ("hash",) for name in columns]
    others = [pair for pair in named if pair[0] != ("hash",)]
    return [*others, (("hash",), hashed)] if hashed else others


def layer_from(task: str | None, given: Values) -> Any:
    """Return the layer that a model has by default, with the settings that were given."""
    from streamscale.models.tasks import LAYER_OF_TASK

    return LAYER_OF_TASK[task or "binary"](**given)


def _the_one(methods: list[tuple[Methods, Any]], kind: str) -> Methods | None:
    """Return the one method for this kind that names no columns. It applies to all the rest."""
    bare = [chain for chain, columns in methods if not columns and METHODS[chain[0]].takes == kind]
    if len(distinct := list(dict.fromkeys(map("+".join, bare)))) > 1:
        raise SettingsError(
            f"--method gives {listing(distinct)} for the same columns; give one, or name the "
            f"columns of one, as in --method {distinct[0]}:A,B"
        )
    return bare[0] if bare else None


def _takes(method: str, flag: str) -> bool:
    parameters = inspect.signature(getattr(ss, METHODS[method].class_name)).parameters
    return _SETTING_OF_FLAG.get(flag, flag) in parameters
