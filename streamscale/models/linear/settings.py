"""The settings of a layer, in the form in which they are used."""

from typing import Any, NamedTuple

from streamscale import settings
from streamscale.errors import SettingsError
from streamscale.models.linear.sgd import Optimizer

AUTO = "auto"


class LayerSettings(NamedTuple):
    optimizer: Optimizer
    first_weight: float
    epochs: int | None  # None asks for the optimum, and a number for so many epochs of SGD.
    seed: int | None
    has_prior: bool
    averages: bool

    @classmethod
    def of(cls, layer: Any) -> "LayerSettings":
        has_prior, seed = _is_auto("l2", layer.l2), layer.random_state
        optimizer = Optimizer(
            settings.positive("learning_rate", layer.learning_rate),
            0.0 if has_prior else settings.non_negative("l2", layer.l2),
            settings.choice("optimizer", layer.optimizer, ("adagrad", "sgd")) == "adagrad",
        )
        if layer.strict is not None:
            settings.flag("strict", layer.strict)
        return cls(
            optimizer,
            first_weight=float(settings.choice("init", layer.init, ("zeros", "ones")) == "ones"),
            epochs=checked_epochs(layer.epochs),
            seed=None if seed is None else settings.whole("random_state", seed, 0, 2**32 - 1),
            has_prior=has_prior,
            averages=settings.flag("average", layer.average),
        )


def checked_epochs(epochs: Any) -> int | None:
    return None if _is_auto("epochs", epochs) else settings.whole("epochs", epochs, 1)


def _is_auto(name: str, value: Any) -> bool:
    if isinstance(value, str) and value != AUTO:
        raise SettingsError(f"{name} must be a number or {AUTO!r}, got {value!r}")
    return isinstance(value, str)
