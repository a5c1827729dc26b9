"""Pictures of features, training and drift. They need matplotlib.

Each function draws on `ax`, or else on a new pyplot figure, and returns the Axes. Rows may be one
chunk or an iterable of chunks, which is read once and in bounded memory.
"""

from streamscale import errors as _errors

try:
    import matplotlib as _matplotlib  # noqa: F401
except ModuleNotFoundError:
    raise _errors.missing_extra("matplotlib", "plot") from None

from streamscale.plots.boxes import box_plot
from streamscale.plots.drift import drift_bars
from streamscale.plots.scatter import train_test_scatter
from streamscale.plots.training import loss_curve, weight_path

__all__ = ["box_plot", "drift_bars", "loss_curve", "train_test_scatter", "weight_path"]
