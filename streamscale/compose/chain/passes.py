"""In which pass over the rows each link learns, and what the other links do meanwhile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamscale.compose.chain.links import Link
from streamscale.encoders.cross import CrossStep
from streamscale.errors import SettingsError


def passes_of(links: Sequence[Link]) -> list[int]:
    """Return the pass in which each link can learn: the first in which its input is known."""
    passes: list[int] = []
    # Each run is a link with those that follow it, and the pass from which its output is known.
    runs: list[tuple[list[Link], int]] = []
    for link in links:
        if link.follows and runs:
            before, number = runs.pop()
        else:
            before, number = [], max((at for run, at in runs if _feeds(run, link)), default=0)
        passes.append(number)
        runs.append(([*before, link], number + link.learns))
    return passes


def _feeds(run: Sequence[Link], link: Link) -> bool:
    """Tell whether a link may take a column that a run has made or changed."""
    if run[-1].ends_here or link.step.schema.takes_dates:
        return False
    named = link.schema.named_columns
    is_made = any(one.step.makes(name) for one in run for name in named)
    is_cross = isinstance(run[0].step, CrossStep)  # It leaves its own columns as they are.
    is_changed = not is_cross and any(map(run[0].schema.is_feature, named))
    return link.schema.is_open or is_made or is_changed


class Turn(NamedTuple):
    """What a link does with the rows of one pass."""

    at: int  # Its place in the chain.
    learns: bool
    maps: bool  # Its outputs are fixed by now, so the later links get them.
    hides: bool  # Its outputs may still change, so the later links do not see its columns.


def turns_in(number: int, links: Sequence[Link], passes: Sequence[int]) -> Iterator[Turn]:
    """Yield the turns of a pass, which ends at the last link that learns in it."""
    learners = [at for at, link in enumerate(links) if passes[at] == number and not link.is_frozen]
    if not learners:
        return
    for at in range(learners[-1]):
        is_fixed = passes[at] + links[at].learns <= number
        yield Turn(at, at in learners, maps=is_fixed, hides=not is_fixed)
    yield Turn(learners[-1], True, maps=False, hides=False)


def several_passes_error(links: Sequence[Link], passes: Sequence[int], count: int) -> SettingsError:
    later = next(at for at, link in enumerate(links) if link.learns and passes[at])
    first = [link for link in links[:later] if link.learns][-1].step.owner
    return SettingsError(
        f"the {links[later].step.owner} learns from what a {first} has learned, so the rows must "
        f"be read {count} times, and cannot come chunk by chunk; fit the {first} first and freeze "
        "it, or fit on all rows at once (fit, fit_file, or the command fit), and freeze the result"
    )
