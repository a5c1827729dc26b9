"""How a classifier's scores become probabilities and labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import SettingsError, brief, listing
from streamscale.models.linear.losses import sigmoid
from streamscale.table.categories import label_of

_LARGEST = float(np.finfo(np.float64).max) / 4  # Differences of such scores stay finite.


class Decision(NamedTuple):
    """How a classifier chooses a label. With two classes, `logits` has one value for each row: the
    log-odds of the last class. Otherwise it has a value for each row and class."""

    classes: tuple[Any, ...]
    is_binary: bool
    positive: int  # The index of the positive class. It means nothing unless there are two.
    threshold: float
    least_logit: float  # The positive label is predicted if its own logit is above this.

    @classmethod
    def of(
        cls, classes: tuple[Any, ...], is_binary: bool, positive: Any, threshold: float
    ) -> "Decision":
        index = len(classes) - 1
        if positive is not None and len(classes) > 1:
            index = index_of_positive(classes, positive)
        return cls(classes, is_binary, index, threshold, math.log(threshold / (1 - threshold)))

    def logits(self, scores: Floats) -> Floats:
        """Return the logits, given the scores of a model's outputs."""
        if self.is_binary and scores.shape[1] == 1:
            return scores[:, 0]
        scores = scores.clip(-_LARGEST, _LARGEST)
        return scores[:, 1] - scores[:, 0] if self.is_binary else scores

    def chosen(self, logits: Floats) -> Ints:
        """Return the index of each row's predicted class."""
        if not self.is_binary:
            return np.asarray(logits.argmax(axis=1))
        negative = len(self.classes) - 1 - self.positive
        return np.where(self._for_positive(logits) > self.least_logit, self.positive, negative)

    def _for_positive(self, logits: Floats) -> Floats:
        return logits if self.positive == len(self.classes) - 1 else -logits

    def probabilities(self, logits: Floats) -> Floats:
        """Return a column for each class."""
        if self.is_binary:
            return np.column_stack([sigmoid(-logits), sigmoid(logits)][-len(self.classes) :])
        with np.errstate(under="ignore"):
            shares = np.exp(logits - logits.max(axis=1, keepdims=True))
            return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def log_probabilities(self, logits: Floats) -> Floats:
        """Return their logarithms, which stay finite where a probability rounds to 0."""
        with np.errstate(under="ignore"):
            if self.is_binary:
                both = [-np.logaddexp(0, logits), -np.logaddexp(0, -logits)]
                return np.column_stack(both[-len(self.classes) :])
            shifted = logits - logits.max(axis=1, keepdims=True)
            return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))

    def reported(self, logits: Floats) -> Floats:
        """Return the probability of the positive class or, among several, of the predicted one."""
        if self.is_binary:
            return sigmoid(self._for_positive(logits))
        return np.asarray(self.probabilities(logits).max(axis=1, initial=0))

    def explanation(self) -> str:
        """Say whose probability `reported` gives."""
        if not self.is_binary:
            return "The column 'probability' is the probability of the predicted label"
        label = brief.repr(self.classes[self.positive])
        return (
            f"The column 'probability' is the probability of {label}; "
            f"that label is predicted where it exceeds {self.threshold:g}"
        )


def index_of_positive(classes: tuple[Any, ...], positive: Any) -> int:
    """The command line has only text, so "1" finds the label 1."""
    if positive in classes:
        return classes.index(positive)
    if (text := label_of(positive)) in (texts := list(map(label_of, classes))):
        return texts.index(text)
    raise SettingsError(
        f"the positive label {brief.repr(positive)} is not one of the labels {listing(classes)}; "
        "give one of those as positive (--positive)"
    )
