"""How a model has learned and how it scores, as text for people or as JSON for programs."""

from typing import TYPE_CHECKING, Any

import click

from streamscale.cli.tables import print_json, print_table, with_finite_numbers
from streamscale.errors import brief
from streamscale.metrics.evaluation import Evaluation, metrics_of
from streamscale.metrics.wording import lines_of, verdict_on
from streamscale.wording import counted

if TYPE_CHECKING:
    from streamscale.jobs.train import Training

_MOST_EPOCH_LINES = 5
_MOST_CONFUSION_LABELS = 12
_WIDEST_CONFUSION_HEADER = 100  # In characters.


def print_training(training: "Training", as_json: bool) -> None:
    losses = training.losses
    if as_json:
        keys = "epochs", "train_rows", "losses", "test_kind"
        own: dict[str, Any] = {key: getattr(training, key) for key in keys}
        left_out = {str(name): reason for name, reason in training.left_out.items()}
        return print_json(own | with_finite_numbers(metrics_of(training)) | {"left_out": left_out})
    # Most of the change is early, so the epochs that are shown lie ever farther apart.
    shares = (line / (_MOST_EPOCH_LINES - 1) for line in range(_MOST_EPOCH_LINES))
    epochs = sorted({round(len(losses) ** share) for share in shares})
    print_table(
        ["epoch", "loss of the log" if training.model.head.is_log else "loss"],
        [[epoch, _loss(losses[epoch - 1])] for epoch in epochs],
    )
    click.echo()
    if training.test_rows:
        click.echo(f"The test set is {training.test_in_words()}.")
        return _print_metrics(training, "Test ")
    _print_positive(training)
    metric = "its error" if training.classes is None else "accuracy"
    click.echo(f"No rows were scored; pass --holdout 0.2 or --test FILE to get {metric}.")


def _loss(value: float) -> str:
    return f"{value:.6f}" if 1e-4 <= value < 1e4 else f"{value:.6g}"


def print_evaluation(result: Evaluation, as_json: bool) -> None:
    if as_json:
        return print_json(with_finite_numbers(metrics_of(result)))
    _print_metrics(result, "")


def _print_positive(result: Evaluation) -> None:
    if result.threshold is not None:
        click.echo(
            f"The positive label is {brief.repr(result.positive)}, which is predicted if its "
            f"probability is above {result.threshold:g}."
        )


def _print_metrics(result: Evaluation, prefix: str) -> None:
    _print_positive(result)
    for index, line in enumerate(lines_of(result)):
        name = prefix + line.name
        text = f"{name[0].upper()}{name[1:]}: {line.value}"
        text += "" if index else f" on {counted(result.test_rows, 'row')}"
        click.echo(f"{text}; {line.answer} gives {line.baseline}" if line.baseline else text)
    if verdict := verdict_on(result):
        click.echo(verdict)
    if result.classes is not None and result.confusion is not None:
        click.echo()
        _print_confusion(result.classes, result.confusion)


def _print_confusion(classes: list[object], confusion: list[list[int]]) -> None:
    if len(classes) > _MOST_CONFUSION_LABELS:
        return click.echo(f"--json has the confusion matrix of the {len(classes):,} labels.")
    header = ["", *(f"predicted {label}" for label in classes)]
    if len(classes) > 2 and sum(map(len, header)) + 2 * len(header) > _WIDEST_CONFUSION_HEADER:
        header = ["predicted:", *map(str, classes)]
    rows = zip(classes, confusion, strict=True)
    print_table(header, [[f"actual {label}", *counts] for label, counts in rows])
