"""Every public name, argument and flag. A release may add to `public_api.txt`, and never take away.

After adding one, run `python -m tests.test_public_api`.
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

from streamscale.cli.run import commands
from streamscale.files.options import Reading
from streamscale.jobs.train import Training

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "streamscale",
    "streamscale.dask",
    "streamscale.export",
    "streamscale.kafka",
    "streamscale.plots",
]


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


def split(line):
    """Return what a line names, and the signature that follows it, if any."""
    name, signature = re.fullmatch(r"((?:[^(]|\(\)\.)*)(.*)", line).groups()
    return name, signature and inspect.signature(eval(f"lambda {signature[1:-1]}: None"))


def keeps_every_call(old, new):
    """Tell whether each call that fits the old signature means the same under the new one."""
    if not old or not new:
        return old == new
    positional = [name for name, slot in old.parameters.items() if slot.kind < slot.VAR_POSITIONAL]
    if list(new.parameters)[: len(positional)] != positional:
        return False
    for name, slot in old.parameters.items():
        now = new.parameters.get(name)
        is_loosened = now and (slot.kind, now.kind) == (
            slot.KEYWORD_ONLY,
            slot.POSITIONAL_OR_KEYWORD,
        )
        if now is None or not (now.kind == slot.kind or is_loosened):
            return False
        if slot.default not in (slot.empty, now.default):
            return False
    added = [slot for name, slot in new.parameters.items() if name not in old.parameters]
    return all(slot.default is not slot.empty or slot.kind == slot.VAR_KEYWORD for slot in added)


def breaks(pinned, present):
    now = dict(map(split, present))
    old = {line: split(line) for line in pinned}
    return [
        line
        for line, (name, signature) in old.items()
        if name not in now or not keeps_every_call(signature, now[name])
    ]


def test_nothing_that_was_released_is_broken():
    assert breaks(PINNED.read_text().splitlines(), surface()) == [], "programs may rely on these"


def test_every_addition_is_pinned():
    pinned, present = PINNED.read_text().splitlines(), list(surface())
    broken = {split(line)[0] for line in breaks(pinned, present)}
    added = [line for line in present if line not in pinned and split(line)[0] not in broken]
    assert added == [], "these break nothing; make them private, or pin them as said above"


@pytest.mark.parametrize(
    ("now", "is_break"),
    [
        ("f(a, b=1, *, c=2, d=3)", False),
        ("f(a, b=1, d=3, *, c=2)", False),
        ("f(a, b=1, c=2)", False),
        ("f(a=0, b=1, *, c=2)", False),
        ("f(a, b=1, *, c=2, **more)", False),
        ("f(a, d=3, b=1, *, c=2)", True),
        ("f(a, b=1, *, c=2, d)", True),
        ("f(a, *, b=1, c=2)", True),
        ("f(a, b=0, *, c=2)", True),
        ("f(a, b=1, *, c=3)", True),
        ("f(x, b=1, *, c=2)", True),
        ("f(a, b=1)", True),
        ("g(a, b=1, *, c=2)", True),
        ("f", True),
    ],
)
def test_an_added_optional_argument_is_told_from_a_break(now, is_break):
    assert bool(breaks(["f(a, b=1, *, c=2)"], [now])) == is_break


if __name__ == "__main__":
    if lost := breaks(PINNED.read_text().splitlines(), surface()):
        raise SystemExit("\n".join(["Nothing was pinned, because these would break:", *lost]))
    PINNED.write_text("".join(line + "\n" for line in surface()))
