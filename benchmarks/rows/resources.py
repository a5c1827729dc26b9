"""What each command costs besides its running time."""

from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.processes import peak_megabytes, streamscale
from benchmarks.race import timed
from benchmarks.registry import Setup, row
from benchmarks.report import Table, duration, verdict

_MOST_MEGABYTES, _MEGABYTES_FOR_IDS = 500, 300


def _commands(path: Path, target: str, folder: Path) -> dict[str, list[object]]:
    scaler, model, output = folder / "scaler.json", folder / "model.json", folder / "output.csv"
    return {
        "fit": [path, "--exclude", target, "-o", scaler],
        "transform": [scaler, path, "-o", output],
        "train": [path, "--target", target, "--holdout", 0.2, "-o", model],
        "predict": [model, path, "-o", output],
        "evaluate": [model, path],
    }


@row("memory")
def memory(setup: Setup) -> Table:
    """The peak memory of each command."""
    rows = setup.size(1_000_000, 20_000)
    lines = []
    commands = _commands(data.csv_file(rows), "label", setup.folder)
    commands["train, half text"] = [data.csv_file(rows, mixed=True), *commands["train"][1:]]
    with_ids = [data.file(rows, "csv", "ids"), *commands["train"][1:]]
    commands["train, with ids"] = with_ids
    commands["train, with one-hot ids"] = [*with_ids, "--method", "onehot:user"]
    for kind, digits in ("csv", ()), ("jsonl", ()), ("parquet", ("long",)):
        path = data.file(setup.size(5_000_000, rows) if digits else rows, kind, *digits)
        output = setup.folder / f"output.{kind}"
        commands[f"scale, {kind}"] = [path, "--exclude", "label", "-o", output]
    peaks: dict[str, float] = {}
    for name, arguments in commands.items():
        words = *name.partition(",")[0].split(), *arguments
        peak = peaks[name] = peak_megabytes(*words)[0]
        most = peaks["train"] + _MEGABYTES_FOR_IDS if "ids" in name else _MOST_MEGABYTES
        target = verdict(f"under {most:.0f} MB", peak < most, setup.quick)
        lines.append([name, f"{peak:.0f} MB", target])
    title = "Peak resident memory on the files of the rows above, one run each."
    return Table(title, ["command", "peak", "must reach"], lines)


@row("compile")
def compile_time(setup: Setup) -> Table:
    """Each command's first run, which compiles the kernels that it needs."""
    commands = _commands(data.EXAMPLE, "diagnosis", setup.folder)
    scaler = setup.folder / "scaler.json"
    commands |= {"show": [scaler], "merge": [scaler, scaler, "-o", setup.folder / "merged.json"]}
    lines = []
    for name, arguments in commands.items():
        run = partial(streamscale, name, *arguments, NUMBA_CACHE_DIR=str(setup.folder / name))
        first, second = timed(run)[0], timed(run)[0]
        lines.append([name, duration(first), duration(second), f"{max(first - second, 0):.1f} s"])
    title = "Each command on the example file, starting from an empty kernel cache of its own."
    return Table(title, ["command", "first run", "second run", "compiling"], lines)
