"""Steps one after another, as stages. The parts of a stage all read what the earlier ones left."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamscale.errors import DataError
from streamscale.export.parts import Binned, Encoded, Hashed, Logged, Numbers, Part, Stage
from streamscale.scalers.functions.affine import Coefficients
from streamscale.scalers.functions.ranks import Ranks
from streamscale.scalers.log import Logarithm


def names_after(stage: Stage, names: Iterable[Hashable]) -> list[Hashable]:
    """Put each part's outputs in the place of its columns, or at the end if it replaces none."""
    new = {n: p.outputs if len(p.names) == 1 else [n] for p in stage for n in p.names}
    new |= {name: [] for part in stage if isinstance(part, Hashed) for name in part.names}
    added = [name for part in stage if not part.names for name in part.outputs]
    return [*(one for name in names for one in new.get(name, [name])), *added]


def split(stages: list[Stage], wanted: set[Hashable]) -> tuple[list[Stage], Stage]:
    """Return the stages that lead to the wanted outputs, and the parts that can come last.

    A model weighs those directly, so a category needs no column for each of its values.
    """
    earlier, last, read = list[Stage](), Stage(), set[Hashable]()
    for stage in reversed(stages):
        own, reads = Stage(), set[Hashable]()
        for part in stage:
            is_encoder = isinstance(part, Encoded | Hashed) and read.isdisjoint(part.outputs)
            if not (isinstance(part, Hashed) or stage is stages[-1]):
                if not (used := [n for n in part.outputs if n in wanted or n in read]):
                    continue
                part = part.only(used) if isinstance(part, Numbers) else part
            is_last = is_encoder or (isinstance(part, Numbers) and stage is stages[-1])
            if isinstance(part, Encoded) and not is_last:  # A later step needs the zeros too.
                part = replace(part, is_sparse=False)
            (last if is_last else own).append(part)
            reads.update(part.reads)
        earlier[:0] = [own] if own else []
        read |= reads
    return earlier, last


def with_bins_before_logs(stages: list[Stage]) -> list[Stage]:
    """Engines round a logarithm differently, so bins of one get edges for the number itself."""
    stages, logs = [list(stage) for stage in stages], dict[Hashable, tuple[Stage, Part]]()
    for stage in stages:
        for at, part in enumerate(stage):
            if isinstance(part, Binned) and part.names[0] in logs:
                home, log = logs[part.names[0]]
                home.remove(log)
                stage[at] = replace(part, edges=list(map(_least_with_log, part.edges)))
            for name in part.reads:
                logs.pop(name, None)
        logs |= {part.names[0]: (stage, part) for part in stage if isinstance(part, Logged)}
    return stages


def _least_with_log(edge: float) -> float:
    log = Logarithm()
    x = log.unmapped(0, edge)
    while log.mapped(0, x) >= edge:
        x = math.nextafter(x, -math.inf)
    while log.mapped(0, x) < edge:
        x = math.nextafter(x, math.inf)
    return x


def rounding_problems(stages: list[Stage]) -> Iterator[str]:
    """Bins, ranks and categories jump, so the last digit of what they get must be ours.

    Yield a message where only Python has that digit, and raise an error where no target has it.
    """
    rounded: dict[Hashable, bool] = {}  # For each such column, whether Python gets it right.
    for stage in stages:
        for part in stage:
            is_rank = isinstance(part, Numbers) and isinstance(part.parameters, Ranks)
            jumps = part.names if is_rank or isinstance(part, Binned) else []
            for name in filter(rounded.__contains__, [*jumps, *(x.name for x in part.texts)]):
                problem = (
                    f"an export may round the scaled {name!r} differently, and so give it another "
                    "bin, rank or category. Fit without the step that scales it first"
                )
                if not rounded[name]:
                    raise DataError(problem)
                yield f"{problem}, or export to Python"
        for part in stage:
            if isinstance(part, Logged):
                rounded.setdefault(part.names[0], True)
            elif isinstance(part, Numbers):
                k = part.parameters
                if not isinstance(k, Coefficients) or np.any(k.low) or np.any(k.high != 1):
                    rounded |= dict.fromkeys(part.names, False)
            else:
                rounded = {name: x for name, x in rounded.items() if name not in part.names}
