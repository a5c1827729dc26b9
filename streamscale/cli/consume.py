"""The command on Kafka topics."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from streamscale.cli import flags
from streamscale.cli.methods import layer_from, scaler_from
from streamscale.errors import SettingsError, file_error

_seconds = functools.partial(click.option, type=float, metavar="SECONDS")
_SETTING = re.compile(r"\s*([a-z][a-z0-9._]*)\s*=(.*)", re.DOTALL)


def _client_settings(path: str | None, pairs: Iterable[str]) -> dict[str, str]:
    try:
        text = "" if path is None else Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        if _SETTING.fullmatch(path or ""):  # It may be a secret.
            raise SettingsError("--config takes a file; give one setting as -X key=value") from None
        raise file_error("read", path, error) from None
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text") from None
    entries = {
        f"{path}, line {number}": line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    }
    entries |= {f"-X number {number}": pair for number, pair in enumerate(pairs, 1)}
    settings = {}
    for place, entry in entries.items():
        if not (match := _SETTING.fullmatch(entry)):
            raise SettingsError(f"{place} is not of the form key=value")  # It may be a secret.
        settings[match[1]] = match[2].strip()
    return settings


def _estimator(model: str | None, values: flags.Values) -> Any:
    scaling, learning = flags.scaling.take(values), flags.learning.take(values)
    task = flags.task.take(values)
    columns, trains = values.pop("columns"), values["target"] is not None
    if model is not None:
        if scaling or learning or task or columns:
            raise SettingsError("--model has its own features and settings; give no others")
        if not trains and values["output_topic"] is None:
            raise SettingsError("--model needs --output-topic to serve, or --target to train on")
        return model
    if values["output_topic"] is not None:
        raise SettingsError("--output-topic needs --model FILE, the saved scaler or model to serve")
    if (learning or task) and not trains:
        name = next(iter(learning | task)).replace("_", "-")
        raise SettingsError(f"--{name} applies only to training; give --target")
    scaler = scaler_from(scaling).set_params(columns=columns)
    if not trains:
        return scaler
    from streamscale.models.tasks import model_for

    kind = task.pop("task", None)
    return model_for(kind, scaler, layer_from(kind, scaler, learning), **task)


@flags.learning
@flags.scaling
@flags.choosing
@flags.task
@click.command(context_settings={"allow_extra_args": True})
@click.option("--bootstrap-servers", metavar="HOST:PORT", help="The brokers. There is no default.")
@click.option("--topic", required=True, metavar="NAME", help="The topic to read.")
@click.option(
    "--schema-registry",
    metavar="URL",
    help="Read Avro and JSON Schema values with this registry's schemas. Put its credentials in "
    "--config.",
)
@click.option("--group", required=True, metavar="NAME", help="The consumer group.")
@click.option("--state-dir", required=True, metavar="DIR", help="The folder of the checkpoints.")
@click.option(
    "--until-end", is_flag=True, help="Stop where the partitions end when they are assigned."
)
@click.option("--target", metavar="FIELD", help="Train a model to predict this field.")
@click.option("--model", metavar="FILE", help="A scaler or model to serve, or a model to train on.")
@click.option("--output-topic", metavar="NAME", help="Serve --model, and publish here.")
@click.option(
    "--skip-bad-records", "--skip-bad-rows", is_flag=True, help="Skip and count bad records."
)
@click.option("--dead-letter-topic", metavar="NAME", help="Send bad records here.")
@click.option("--accept-loss", is_flag=True, help="Go on past records lost to retention.")
@click.option("-X", "pairs", multiple=True, metavar="KEY=VALUE", help="A librdkafka setting.")
@click.option("--config", metavar="FILE", help="A file of librdkafka settings, one on each line.")
@click.option("--batch-size", type=int, metavar="N", help="Records in a batch. [default: 5000]")
@_seconds("--batch-seconds", help="The longest wait for a full batch. [default: 0.5]")
@_seconds("--checkpoint-seconds", help="The time between checkpoints. [default: 5]")
@_seconds("--timeout", help="How long to wait for the broker to answer. [default: 10]")
@flags.threads
def consume(model: str | None, pairs: list[str], until_end: bool, **values: Any) -> None:
    """Learn from a Kafka topic, train on it, or serve it.

    Learning and training count each record exactly once, and serving publishes it at least once.
    `streamscale merge DIR/*.json` gives the topic's scaler at any moment, and with --target the
    model is DIR/model.json. Name a nested field with dots, as in --columns after.total.
    """
    if click.get_current_context().args:  # Click's own error would repeat it.
        raise SettingsError(
            "an argument belongs to no flag (it is not shown, as it may be a secret); "
            "write a client setting as one word, -X 'key=value'"
        )
    from streamscale.kafka import Consumer

    values["config"] = _client_settings(values["config"], pairs)
    estimator = _estimator(model, values)
    given = {name: value for name, value in values.items() if value is not None}
    Consumer(estimator, **given).run(until_end=until_end)
