"""The command on Kafka topics."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, layout
from streamscale.cli.methods import layer_from, saved_scaler, scaler_from
from streamscale.errors import SettingsError, file_error

_connection_option = layout.options_under("Connecting")
_record_option = layout.options_under("Bad and lost records")
_timing_option = layout.options_under("Batches and checkpoints")
_seconds = functools.partial(_timing_option, type=float, metavar="SECONDS")
_EXAMPLE = "streamscale consume --bootstrap-servers HOST:9092 --topic events"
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
    na = list(values.pop("na")) or None
    columns, trains = values.pop("columns"), values["target"] is not None
    if online := flags.online.take(values):
        if model is not None or values["output_topic"] is None:
            name = next(iter(online)).replace("_", "-")
            raise SettingsError(f"--{name} applies only to --output-topic without --model")
        values |= online
    if model is not None:
        if scaling or learning or task or columns or na:
            raise SettingsError("--model has its own features and settings, so do not set those")
        if not trains and values["output_topic"] is None:
            raise SettingsError("--model needs --output-topic to serve, or --target to train on")
        if not (saved := ss.load(model)).is_fitted and not trains:
            raise SettingsError(f"{model} has learned nothing, so it cannot be served")
        return saved
    if (learning or task) and not trains:
        name = next(iter(learning | task)).replace("_", "-")
        raise SettingsError(f"--{name} applies only to training; give --target")
    fate = "--target goes on from these, and --output-topic serves it as it is"
    if (path := saved_scaler(scaling, None, fate)) is None:
        scaler = scaler_from(scaling).set_params(columns=columns, na=na)
    elif columns or na:
        raise SettingsError("--scaler has its own columns and na, so leave out --columns and --na")
    else:
        from streamscale.jobs.common import scaler_of

        scaler = scaler_of(path)
    if not trains:
        return scaler
    from streamscale.models.tasks import model_for

    kind = task.pop("task", "regression" if "log_target" in task else None)
    return model_for(kind, scaler, layer_from(kind, learning), **task)


@flags.learning
@flags.online
@flags.scaling
@flags.choosing
@flags.task
@layout.command(
    (
        "Learn a scaler. 'streamscale merge' combines the files in learn/ at any moment.",
        f"{_EXAMPLE} --group learn --state-dir learn",
    ),
    (
        "Train a model, which is saved as train/model.json.",
        f"{_EXAMPLE} --group train --state-dir train --target clicked",
    ),
    (
        "Scale each record, and publish it to another topic.",
        f"{_EXAMPLE} --group serve --state-dir serve --model scaler.json --output-topic scaled",
    ),
    (
        "Learn, and publish each record scaled by the recent past of its own device.",
        f"{_EXAMPLE} --group live --state-dir live --by device --time ts --halflife 1h "
        "--output-topic scaled",
    ),
    usual="--topic --group --state-dir --bootstrap-servers --config --target --model "
    "--output-topic --until-end --columns --exclude --by --time --time-unit --halflife "
    "--skip-bad-records",
    context_settings={"allow_extra_args": True},
)
@click.option("--topic", required=True, metavar="NAME", help="Read this topic.")
@click.option("--group", required=True, metavar="NAME", help="Join this consumer group.")
@click.option(
    "--state-dir",
    required=True,
    metavar="DIR",
    help="Keep the checkpoints in this folder, which all consumers of the group must share.",
)
@click.option(
    "--na",
    multiple=True,
    metavar="[FIELD=]VALUE",
    help="Read VALUE as missing, in all fields or in one. The flag can be repeated.",
)
@click.option("--target", metavar="FIELD", help="Train a model to predict this field.")
@click.option(
    "--model",
    metavar="FILE",
    help="Serve this saved scaler or model. With --target, train this model further.",
)
@click.option(
    "--output-topic",
    metavar="NAME",
    help="Publish each record to this topic, scaled by the records up to it or by --model.",
)
@click.option(
    "--until-end",
    is_flag=True,
    help="Stop after the records that are in the topic now, instead of waiting for more.",
)
@flags.threads
@_connection_option(
    "--bootstrap-servers",
    metavar="HOST:PORT",
    help="Connect to these brokers. It is required, unless -X or --config names them.",
)
@_connection_option(
    "-X",
    "pairs",
    multiple=True,
    metavar="KEY=VALUE",
    help="Give a setting to librdkafka, the Kafka client. The flag can be repeated.",
)
@_connection_option(
    "--config",
    metavar="FILE",
    help="Read settings of the Kafka client from this file, as KEY=VALUE on each line. "
    "Put passwords here.",
)
@_connection_option(
    "--schema-registry",
    metavar="URL",
    help="Read Avro and JSON Schema values with this registry's schemas. Put its credentials in "
    "--config.",
)
@_connection_option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="Wait this long for the broker when starting and when stopping, and with --until-end for "
    "open transactions. [default: 10]",
)
@_record_option(
    "--skip-bad-records",
    "--skip-bad-rows",
    is_flag=True,
    help="Skip and count the records that cannot be used, instead of stopping at the first.",
)
@_record_option(
    "--dead-letter-topic", metavar="NAME", help="Skip such records, and send them to this topic."
)
@_record_option(
    "--accept-mostly-bad",
    is_flag=True,
    help="Skip such records even where most records are bad, which otherwise stops the run.",
)
@_record_option(
    "--accept-loss",
    is_flag=True,
    help="Continue even if the broker has deleted records before they were read, or if records are "
    "so old that the output topic would delete them at once.",
)
@_timing_option(
    "--batch-size", type=int, metavar="N", help="Put at most N records in a batch. [default: 25000]"
)
@_seconds("--batch-seconds", help="Wait at most this long for a batch to fill. [default: 0.5]")
@_seconds(
    "--checkpoint-seconds",
    help="Write the checkpoints this often. [default: 5, or longer if writing is slow]",
)
def consume(model: str | None, pairs: list[str], until_end: bool, **values: Any) -> None:
    """Fit, train or serve on the records of a Kafka topic.

    By default the command fits a scaler. With --output-topic it also publishes each record scaled,
    or with --model serves a saved scaler or model. It trains a model if you give --target. It needs
    the extra 'kafka'.

    Even after a crash, each record is learned exactly once, and published at least once. The
    fields of a record are its columns. Name a nested field with dots, as in --columns after.total.
    --time @record-time takes the record's own timestamp. A field that holds the time as a number is
    then scaled like any other, unless you --exclude it.
    """
    if click.get_current_context().args:  # Click's error would print the argument.
        raise SettingsError(
            "an argument belongs to no flag (it is not shown, as it may be a secret); "
            "write a client setting as one word, -X 'key=value'"
        )
    from streamscale.kafka import Consumer

    values["config"] = _client_settings(values["config"], pairs)
    estimator = _estimator(model, values)
    given = {name: value for name, value in values.items() if value is not None}
    Consumer(estimator, **given).run(until_end=until_end)
