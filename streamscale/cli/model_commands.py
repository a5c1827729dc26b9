"""The commands that train a model on files, score it, and apply it."""

from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, layout, parsing
from streamscale.cli.methods import layer_from, saved_scaler, scaler_from
from streamscale.errors import SettingsError, log

_training_option = layout.options_under(flags.TRAINING)


@flags.reading
@flags.learning
@flags.scaling
@flags.choosing
@flags.task
@layout.command(
    (
        "Learn to predict a column of two labels, and score the model on a fifth of the rows.",
        "streamscale train data.csv --target churned --holdout 0.2 -o model.json",
    ),
    (
        "Learn to predict a number from the parts of a date too, and test on the last rows.",
        "streamscale train data.csv --target sales --task regression --method date:day "
        "--holdout-last 0.2 -o model.json",
    ),
    usual="--target -o --task --log-target --test --holdout --holdout-last --columns --exclude "
    "--method --cross --date-format --na --skip-bad-rows --report",
)
@flags.data
@click.option(
    "--target",
    metavar="COLUMN",
    help="Predict this column. It is required, unless --update gives a model that knows it.",
)
@flags.output(help="Save the model to this JSON file. Otherwise it is not saved.")
@click.option("--test", metavar="FILE", help="Score the model on this file or glob pattern.")
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Keep this share of the rows, such as 0.2, out of training, and score the model on them.",
)
@click.option(
    "--holdout-last",
    type=float,
    metavar="SHARE",
    help="Do the same with the last rows of DATA. This is the fair test for rows in order of time.",
)
@click.option(
    "--update",
    metavar="MODEL",
    help="Start from this saved model, and train it further. Its scaler stays as it is, and it "
    "remembers --target, --log-target, --weight and --class-weight.",
)
@click.option(
    "--spool-dir",
    metavar="DIR",
    help="Keep the parsed rows in this folder during training. [default: the system's temporary "
    "folder]",
)
@flags.as_json
@flags.report
@flags.threads
@_training_option("--weight", metavar="COLUMN", help="Read each row's sample weight from COLUMN.")
@_training_option(
    "--class-weight",
    type=click.Choice(["balanced"]),
    help="Give every label the same total weight, however few rows it has.",
)
@_training_option(
    "--epochs",
    callback=parsing.auto_or(click.INT),
    metavar="N",
    help="Run N epochs of stochastic gradient descent (SGD), or with 'auto' find the best weights. "
    "[default: auto]",
)
@_training_option(
    "--average/--no-average",
    default=None,
    help="With --epochs, average the weights over the later half of training, which makes them "
    "less noisy. [default: on]",
)
def train(data: list[str], as_json: bool, average: bool | None, **values: Any) -> None:
    """Train a linear model that predicts a label or a number.

    The command fits a scaler, and finds the weights that suit the scaled rows best. The saved
    model includes the scaler, so 'evaluate' and 'predict' take raw data.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    from streamscale import stores
    from streamscale.cli.model_results import print_training
    from streamscale.jobs.predict import model_of
    from streamscale.models.scaled_base import ScaledModel

    if values["output"] == "-":
        raise SettingsError("train prints its results, so -o must name a file")
    scaling, learning = flags.scaling.take(values), flags.learning.take(values)
    learning |= {} if average is None else {"average": average}
    afresh = "only its settings are used, and it is fitted afresh. Freeze it to use it as it is"
    saved = saved_scaler(scaling, values["update"], afresh)
    if values["update"] is None:
        values["task"] = values["task"] or ("regression" if values["log_target"] else None)
        values["scaler"] = saved or scaler_from(scaling, for_training=True)
        values["layer"] = layer_from(values["task"], learning)
    elif scaling:
        raise SettingsError(
            "--update keeps the model's columns and their scaling, so do not set those"
        )
    reading = flags.reading.take(values)
    update, output = values["update"], values["output"]
    others = {"test": values["test"], "saved": update, "outputs": [output]}
    with (
        flags.reporting(values.pop("report"), data, **others) as report,
        stores.exclusive(None if update is None else output),
    ):
        if update is None:
            layer = values["layer"]
        else:
            values["update"] = model = model_of(update)
            layer = model.layer_ if isinstance(model, ScaledModel) else model
            layer.set_params(**learning)
        unused = learning.keys() - {"l2", "random_state"}
        if unused and (values["epochs"] or layer.epochs) == "auto":
            flag = min(unused).replace("_", "-")
            log.info("--%s is a setting of SGD, which train runs only with --epochs N", flag)
        training = ss.train_file(data, **values, **reading)
        if report:
            report.of_training(training)
    print_training(training, as_json)


@flags.reading
@layout.command(
    ("Score a model on rows that it has not seen.", "streamscale evaluate model.json test.csv"),
    usual="--target --json --report --na --skip-bad-rows",
)
@click.argument("model")
@flags.data
@click.option(
    "--target",
    metavar="COLUMN",
    help="Read the true values from this column. [default: the target of training]",
)
@flags.as_json
@flags.report
@flags.threads
def evaluate(model: str, data: list[str], target: str | None, as_json: bool, **values: Any) -> None:
    """Measure how well a saved model predicts.

    MODEL is a file from 'train'. Its scores are printed beside a baseline, which is what always
    giving the same answer would score.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    from streamscale.cli.model_results import print_evaluation
    from streamscale.jobs.predict import model_of

    with flags.reporting(values["report"], data, saved=model) as report:
        trained = model_of(model)
        result = ss.evaluate_file(trained, data, target, **flags.reading.take(values))
        if report:
            report.of_evaluation(trained, target, result)
    print_evaluation(result, as_json)


@flags.reading
@layout.command(
    ("Predict for new rows.", "streamscale predict model.json new.csv -o predictions.csv"),
    usual="-o --decimals --na --skip-bad-rows",
)
@click.argument("model")
@flags.data
@flags.table_output
@flags.decimals
@flags.infer_types
@flags.threads
def predict(model: str, data: list[str], **values: Any) -> None:
    """Add a saved model's predictions to data.

    MODEL is a file from 'train'. The output has the columns of DATA, then 'prediction' and, for a
    classifier, 'probability'. That is the probability of the positive label or, if there are more
    than two labels, of the predicted one.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    reading = flags.reading.take(values)
    ss.predict_file(model, data, **values, **reading)
