"""Learning in several passes, for a chain in which a step learns from the output of another.

Each pass has a transformer of its own, which learns chunks and merges like any other.
"""

from collections.abc import Callable
from typing import NamedTuple

from streamscale.steps.transformer import Transformer


class Pass(NamedTuple):
    number: int  # From 0.
    earlier: Transformer | None  # That of the pass before, once it has learned all rows.


def pass_of(transformer: Transformer) -> Pass | None:
    return vars(transformer).get("_pass")


def _for_pass(transformer: Transformer, own: Pass) -> Transformer:
    twin = transformer.unfitted_copy()
    vars(twin)["_pass"] = own  # Its clones and pickles keep this.
    return twin


def first_pass(transformer: Transformer) -> Transformer:
    """Return what learns the rows as they come. Nearly always that is the transformer itself."""
    if transformer.checked.n_passes == 1 or transformer.frozen:
        return transformer
    if transformer.is_fitted and transformer.state.rows:  # It cannot see its earlier rows again.
        transformer.state.refuse_passes()
    return _for_pass(transformer, Pass(0, None))


def other_passes(
    transformer: Transformer, first: Transformer, learn: Callable[[Transformer], Transformer]
) -> Transformer:
    """Return the fitted transformer, given its `first_pass` after that has learned all rows.
    `learn` has its argument learn them all again."""
    if pass_of(first) is None:
        return first
    if first.is_fitted:
        for number in range(1, transformer.checked.n_passes):
            first = learn(_for_pass(transformer, Pass(number, first)))
        transformer.state = transformer.checked.empty().continuing(first.state)
    return transformer
