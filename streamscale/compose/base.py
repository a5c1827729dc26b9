"""What the transformers that have a list of `steps` share."""

from collections.abc import Sequence
from typing import Any

from streamscale.steps.transformer import Transformer
from streamscale.table.rows import Row


class Composite(Transformer):
    steps: Sequence[Transformer] | None

    def _plan_for(self, x: Row, learns: bool) -> Any:
        template: Any = self._checked
        if self.steps is not None and template and tuple(self.steps) != template.given:
            self._invalidate()  # The list was changed in place.
        return super()._plan_for(x, learns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
