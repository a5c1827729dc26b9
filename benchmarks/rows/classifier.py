"""SingleLayer on a chunk in memory."""

from typing import Any

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row


@row("layer")
def layer(setup: Setup) -> Race:
    """SingleLayer.partial_fit beside SGDClassifier, each with its default steps."""
    from sklearn.linear_model import SGDClassifier

    X, y = data.standard(setup.size(500_000, 200_000))
    test = data.standard(100_000, seed=1)

    def theirs() -> Any:
        return SGDClassifier(loss="log_loss", shuffle=False).partial_fit(X, y, classes=[0, 1])

    def read(model: Any) -> Results:
        return {"accuracy": model.score(*test)}

    return Race(
        f"SingleLayer.partial_fit, {len(X):,} x {data.WIDTH}",
        Entry("streamscale", lambda: ss.SingleLayer().partial_fit(X, y, classes=[0, 1]), read),
        [Entry("SGDClassifier", theirs, read, must=2, aim=4)],
        tolerance=0.02,
    )


@row("layer-plain")
def layer_plain(setup: Setup) -> Race:
    """The same with a constant step on both sides, so that the weights must agree."""
    from sklearn.linear_model import SGDClassifier

    X, y = data.standard(setup.size(500_000, 5_000))

    def ours() -> Any:
        return ss.SingleLayer(optimizer="sgd", learning_rate=0.01).partial_fit(X, y, [0, 1])

    def theirs() -> Any:
        steps = {"penalty": None, "learning_rate": "constant", "eta0": 0.01}
        return SGDClassifier(loss="log_loss", shuffle=False, **steps).partial_fit(X, y, [0, 1])

    def read(model: Any) -> Results:
        return {"weights": model.coef_, "bias": model.intercept_}

    return Race(
        f"SingleLayer.partial_fit, constant step, {len(X):,} x {data.WIDTH}",
        Entry("streamscale", ours, read),
        [Entry("SGDClassifier", theirs, read)],
    )
