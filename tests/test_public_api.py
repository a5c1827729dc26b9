"""Every public name, argument and flag. A release may add to `public_api.txt`, and never take away.

After adding one, run `python -m tests.test_public_api`.
"""

import dataclasses
import importlib
import inspect
from pathlib import Path

from streamscale.cli.run import commands
from streamscale.files.options import Reading
from streamscale.jobs.train import Training

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = ["streamscale", "streamscale.dask", "streamscale.kafka", "streamscale.plots"]


def arguments(function):
    signature = inspect.signature(function)
    bare = [slot.replace(annotation=slot.empty) for slot in signature.parameters.values()]
    return str(inspect.Signature([slot for slot in bare if slot.name != "self"]))


def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("streamscale")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    for name in sorted(names):
        member = getattr(kind, name, None)
        yield name + (arguments(member) if inspect.isfunction(member) else "")


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{path}: {', '.join(base.__name__ for base in thing.__bases__)}"
                continue
            yield path + arguments(thing)
            if inspect.isclass(thing):
                yield from (f"{path}.{member}" for member in members(thing))
    yield from (f"streamscale.train_file().{member}" for member in members(Training))
    yield from (f"**reading: {name}" for name in Reading.__annotations__)
    for name, command in sorted(commands.commands.items()):
        for slot in command.params:
            yield from (f"$ streamscale {name} {flag}" for flag in slot.opts + slot.secondary_opts)


def test_the_public_api_is_the_pinned_one():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())
    assert pinned - present == set(), "released programs may rely on these"
    assert present - pinned == set(), "pin these, or make them private"


if __name__ == "__main__":
    PINNED.write_text("".join(line + "\n" for line in surface()))
