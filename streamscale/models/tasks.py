"""The tasks that the command line names, and the model for each."""

from typing import Any

from streamscale import settings
from streamscale.errors import SettingsError
from streamscale.models.layer import Layer, LinearRegression, SingleLayer, SoftmaxRegression
from streamscale.models.scaled import ScaledClassifier, ScaledRegressor
from streamscale.models.scaled_base import ScaledModel

LAYER_OF_TASK: dict[str, type[Layer]] = {
    "binary": SingleLayer,
    "multiclass": SoftmaxRegression,
    "regression": LinearRegression,
}


def task_of(layer: Any) -> str:
    """Return the task of a layer. Without one, it is "binary"."""
    return next((task for task, kind in LAYER_OF_TASK.items() if isinstance(layer, kind)), "binary")


def model_for(task: str | None, scaler: Any, layer: Any, **decision: Any) -> ScaledModel:
    """Return a model that has learned nothing. `decision` is as for `with_decision`."""
    if task is None and layer is None and decision.get("log_target"):
        task = "regression"
    if task is not None:
        kind = LAYER_OF_TASK[settings.choice("task", task, tuple(LAYER_OF_TASK))]
        if layer is not None and not isinstance(layer, kind):
            raise SettingsError(f"the task {task!r} needs a {kind.__name__}, got {layer!r}")
        layer = SoftmaxRegression() if layer is None and task == "multiclass" else layer
    is_regression = (task or task_of(layer)) == "regression"
    model = (ScaledRegressor if is_regression else ScaledClassifier)(scaler, layer)
    return with_decision(model, decision)


def with_decision(model: ScaledModel, decision: dict[str, Any]) -> ScaledModel:
    """Set those of `positive`, `threshold` and `log_target` that are not None, and check them."""
    given = {name: value for name, value in decision.items() if value is not None}
    log_target = given.pop("log_target", None)
    if isinstance(model, ScaledRegressor):
        model.log_target = model.log_target if log_target is None else log_target
        model.check_log_target()
    elif log_target:
        raise SettingsError("--log-target is for --task regression, and not for labels")
    if given and isinstance(model, ScaledRegressor):
        raise SettingsError(f"--{next(iter(given))} is for two labels, and not for a regression")
    model.set_params(**given).validate()
    return model
