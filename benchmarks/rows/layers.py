"""The layers on a chunk in memory."""

from functools import partial
from typing import Any

import numpy as np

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


def _scored(rows: int, outputs: int, seed: int) -> tuple[Any, Any]:
    """Return standard features, and scores of deviation 3. All seeds share the weights."""
    weights = np.random.default_rng(outputs).standard_normal((data.WIDTH, outputs))
    X, _ = data.standard(rows, seed=seed)
    return X, X @ (3 * weights / np.linalg.norm(weights, axis=0))


def _against(ours: type, theirs: Any, problem: Any, setup: Setup, *targets: float) -> Race:
    """Race one `partial_fit`. `problem` takes a number of rows and a seed."""
    (X, y), test = problem(setup.size(500_000, 300_000), 0), problem(100_000, 1)
    more = {"classes": np.unique(y)} if y.dtype.kind == "i" else {}

    def read(model: Any) -> Results:
        return {"accuracy": model.score(*test)}

    def peer() -> Any:
        return theirs().partial_fit(X, y, **more)

    return Race(
        f"{ours.__name__}.partial_fit, {len(X):,} x {data.WIDTH}" + ", ten classes" * bool(more),
        Entry("streamscale", lambda: ours().partial_fit(X, y, **more), read),
        [Entry(type(theirs()).__name__, peer, read, *targets, must_match_accuracy=True)],
        tolerance=0.1 if more else 0.02,
    )


@row("layer-softmax")
def layer_softmax(setup: Setup) -> Race:
    """SoftmaxRegression.partial_fit beside SGDClassifier, on ten classes."""
    from sklearn.linear_model import SGDClassifier

    def problem(rows: int, seed: int) -> tuple[Any, Any]:
        X, scores = _scored(rows, 10, seed)
        return X, (scores + np.random.default_rng(seed).gumbel(size=scores.shape)).argmax(axis=1)

    theirs = partial(SGDClassifier, loss="log_loss", shuffle=False)
    return _against(ss.SoftmaxRegression, theirs, problem, setup, 3, 8)


@row("layer-linear")
def layer_linear(setup: Setup) -> Race:
    """LinearRegression.partial_fit beside SGDRegressor. The accuracy is R2."""
    from sklearn.linear_model import SGDRegressor

    def problem(rows: int, seed: int) -> tuple[Any, Any]:
        X, scores = _scored(rows, 1, seed)
        return X, scores[:, 0] + np.random.default_rng(seed).standard_normal(rows)

    return _against(
        ss.LinearRegression, partial(SGDRegressor, shuffle=False), problem, setup, 1.5, 3
    )
