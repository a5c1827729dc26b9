"""What the transformers that have a list of `steps` share."""

from collections.abc import Sequence
from typing import Any, Self

from streamscale.errors import SettingsError
from streamscale.steps.transformer import Transformer
from streamscale.table.rows import Row


class Composite(Transformer):
    steps: Sequence[Transformer] | None

    def _plan_for(self, x: Row, learns: bool) -> Any:
        template: Any = self._checked
        if self.steps is not None and template and tuple(self.steps) != template.given:
            self._invalidate()  # The list was changed in place.
        return super()._plan_for(x, learns)

    def set_params(self, **params: Any) -> Self:
        """Change settings; `steps__0__n_bins=5` reaches into the first step."""
        inner = [key for key in params if key.startswith("steps__")]
        super().set_params(**{key: value for key, value in params.items() if key not in inner})
        for key in inner:
            place, _, name = key.removeprefix("steps__").partition("__")
            if not (name and place.isdecimal() and int(place) < len(steps := self.steps or ())):
                raise SettingsError(f"{key} must name a step by its place, as in steps__0__n_bins")
            steps[int(place)].set_params(**{name: params[key]})
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
