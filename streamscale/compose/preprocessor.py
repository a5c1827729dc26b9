"""`Preprocessor`: the settings, and how they become steps."""

import copy
from collections.abc import Sequence
from typing import Any, cast

from streamscale.compose.base import PASSTHROUGH, Composite, taken_apart
from streamscale.compose.chain.chain import chain_step, fitted_links
from streamscale.compose.chain.links import Link
from streamscale.compose.chain.step import ChainStep
from streamscale.compose.function import SideBySideFunction
from streamscale.compose.members import (
    Given,
    first_link,
    goes_first,
    links_before,
    member_of,
    refuse_twice,
)
from streamscale.compose.step import SideBySide
from streamscale.encoders.hashing import HashStep
from streamscale.encoders.onehot import OneHotEncoder
from streamscale.errors import SettingsError, listing
from streamscale.estimator import Estimator
from streamscale.scalers.standard import StandardScaler
from streamscale.settings import checked_columns, choice
from streamscale.steps.transformer import Transformer
from streamscale.table.kinds import Kind
from streamscale.table.missing import Na
from streamscale.table.schema import Names

_DEFAULTS = {"numeric": StandardScaler, "categorical": OneHotEncoder}
_KINDS = {"numeric": Kind.NUMBER, "categorical": Kind.TEXT}


def _transformers_of(preprocessor: "Preprocessor") -> list[Given]:
    steps = () if preprocessor.steps is None else preprocessor.steps
    if not isinstance(steps, list | tuple):
        raise SettingsError(f"steps must be a list of transformers, got {steps!r}")
    for step in steps:
        if not isinstance(step, Transformer) or _has_preprocessor(step):
            raise SettingsError(
                "each step must be a streamscale scaler or encoder with its columns, such as "
                f"PowerTransformer(columns=['income']), got {step!r}"
            )
    found: list[Given] = [(step, None) for step in steps]
    for name, kind in _KINDS.items():
        given = getattr(preprocessor, name)
        if isinstance(given, str) and given == PASSTHROUGH:
            continue
        given = _DEFAULTS[name]() if given is None else given
        is_single = isinstance(given, Transformer) and not _has_preprocessor(given)
        if not is_single or first_link(given).kind is not kind:
            wanted = "encoder" if kind is Kind.TEXT else "scaler"
            raise SettingsError(
                f"{name} must be a streamscale {wanted}, 'passthrough' or None, got {given!r}"
            )
        if not given.frozen and not given.checked.schema.is_open:
            raise SettingsError(
                f"{name} is for the columns that no step names, so it cannot have columns of its "
                f"own; put {given!r} in steps"
            )
        found.append((given, kind))
    return found


def _has_preprocessor(step: Transformer) -> bool:
    return isinstance(step, Preprocessor) or any(map(_has_preprocessor, step.nested()))


class Preprocessor(Composite):
    """Learn a whole table in one pass: scale its numbers, and encode its categories.

    Whole numbers under a name such as `store_id` count as text. Dates, row numbers, group keys,
    and text that hardly repeats (ids, free text) are no features, and streamscale's models ignore
    them. The columns keep their order. `summary()` says what became of each column, and why.

    Parameters
    ----------
    steps : A list of transformers, each with its own `columns`. A frozen one is used as it is. Any
        other is a template: a copy of it is fitted, and it is not changed. A step may be a `Chain`.
        Dates, bins and crosses are made first, and then treated like any other columns.
    numeric : The scaler of the other numeric columns, or "passthrough". By default
        `StandardScaler()`.
    categorical : The encoder of the other text and boolean columns, or "passthrough". By default
        `OneHotEncoder()`.
    exclude : Columns that pass through, such as the target.
    columns : If given, only these columns and those of the steps are used.
    remainder : What `transform` does with the columns that are no features: "passthrough" leaves
        them unchanged, and "drop" leaves them out, as another library's model needs.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> rows = [{"age": 20, "town": "Graz", "paid": 1}, {"age": 60, "town": "Linz", "paid": 0}]
    >>> Preprocessor(exclude=["paid"]).fit(rows).transform_one(rows[0])
    {'age': -1.0, 'town=Graz': 1.0, 'town=Linz': 0.0, 'paid': 1}
    """

    def __init__(
        self,
        steps: Sequence[Transformer] | None = None,
        *,
        numeric: Transformer | str | None = None,
        categorical: Transformer | str | None = None,
        exclude: Names | None = None,
        columns: Names | None = None,
        remainder: str = PASSTHROUGH,
        na: Na = None,
    ) -> None:
        self.steps = steps
        self.numeric = numeric
        self.categorical = categorical
        self.exclude = exclude
        self.columns = columns
        self.remainder = remainder
        self.na = na

    def _step(self) -> SideBySide | ChainStep:
        pairs = _transformers_of(self)
        is_empty = isinstance(self.exclude, list | tuple) and not self.exclude
        exclude = () if is_empty else checked_columns(self.exclude, "exclude") or ()
        if any(goes_first(transformer) for transformer, _ in pairs):
            rest = Link.of(self._without_first(pairs))
            return chain_step(self, [*links_before(pairs, exclude), rest])
        members = tuple(member_of(*pair) for pair in pairs)
        if sum(isinstance(member.step, HashStep) for member in members) > 1:
            raise SettingsError("all hashed columns share their outputs; give them to one hasher")
        drops_others = choice("remainder", self.remainder, (PASSTHROUGH, "drop")) == "drop"
        step = SideBySide(members, exclude, tuple(self.steps or ()), drops_others)
        refuse_twice(step.named)
        if both := [name for name in step.exclude if name in step.named]:
            raise SettingsError(f"{listing(both)} is both excluded and given a method; choose one")
        scaled = [name for member in members for name in member.step.schema.numeric or ()]
        if both := [name for name in scaled if name in step.schema.keys]:
            raise SettingsError(f"{listing(both)} is a key to group by, so it cannot be scaled")
        return step

    def _without_first(self, given: list[Given]) -> "Preprocessor":
        """Return a `Preprocessor` of the steps that can stand side by side."""
        steps = [one for one, kind in given if kind is None and not goes_first(one)]
        of_kind = {kind: one for one, kind in given if not goes_first(one)}
        return Preprocessor(
            steps or None,
            numeric=of_kind.get(Kind.NUMBER, PASSTHROUGH),
            categorical=of_kind.get(Kind.TEXT, PASSTHROUGH),
            exclude=self.exclude,
            remainder=self.remainder,
        )

    def _parts(self) -> Sequence[Any]:
        return [*super()._parts(), self.numeric, self.categorical]

    def _nested(self, name: str) -> Estimator[Any, Any]:
        if name not in _DEFAULTS or isinstance(getattr(self, name), str):
            return super()._nested(name)
        setattr(self, name, part := getattr(self, name) or _DEFAULTS[name]())
        return cast(Transformer, part)

    @property
    def steps_(self) -> list[Transformer]:
        """Frozen copies of the fitted transformers: the steps, then `numeric`, then `categorical`.
        One that was given no column is left out."""
        if isinstance(whole := self.state, ChainStep):
            return taken_apart(fitted_links(whole))
        whole, copies = cast(SideBySide, whole), []
        mapped = cast(SideBySideFunction, whole.function()).part_of
        for (transformer, _), (step, *_) in zip(_transformers_of(self), whole.members, strict=True):
            if columns := [name for name in step.columns or () if name in mapped]:
                twin = transformer.unfitted_copy().set_params(columns=columns)
                twin.na = sorted(whole.na) or None
                twin.state = own = copy.deepcopy(step)
                # An encoder has also counted the ids that pass through.
                own.drop([name for name in step.columns or () if name not in mapped])
                copies.append(twin.freeze())
        return copies
