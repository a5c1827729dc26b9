"""How --help is laid out: the description, then examples, then the flags under headings."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

_OWN_FLAGS, _ALL_FLAGS = "Options", "--help-all"
_ORDER_OF_USE = ["scale", "fit", "transform", "show", "merge", "drift"]
_ORDER_OF_USE += ["train", "evaluate", "predict", "export", "consume", "compile"]


class Option(click.Option):
    """A flag that --help lists under a heading."""

    def __init__(self, *names: Any, heading: str = _OWN_FLAGS, **traits: Any) -> None:
        super().__init__(*names, **traits)
        self.heading = heading


def _print_all_help(context: click.Context, option: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        context.meta[_ALL_FLAGS] = True
        click.echo(context.get_help())
        context.exit()


class Command(click.Command):
    """A command whose help has examples. Each is a sentence and the command line that it means.

    `usual` has the flags that most people need, with spaces between. If it is given, only
    --help-all lists the others.
    """

    def __init__(
        self, *names: Any, examples: Sequence[tuple[str, str]], usual: str = "", **traits: Any
    ) -> None:
        super().__init__(*names, **traits)
        self.examples, self.usual = (
            examples,
            {*usual.split(), "--help", _ALL_FLAGS} if usual else None,
        )
        self.params.append(
            Option(
                [_ALL_FLAGS],
                callback=_print_all_help,
                is_flag=True,
                is_eager=True,
                expose_value=False,
                hidden=not usual,
                help="Show all flags, of which --help has only the usual ones.",
            )
        )

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            for index, (sentence, line) in enumerate(self.examples):
                if index:
                    formatter.write_paragraph()
                formatter.write_text(sentence)
                formatter.write(f"    $ {line}\n")  # Never wrapped, so that it can be copied.

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {_OWN_FLAGS: []}
        usual = None if ctx.meta.get(_ALL_FLAGS) else self.usual
        for parameter in self.get_params(ctx):
            if not (
                isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx))
            ):
                continue
            if usual is None:
                sections.setdefault(getattr(parameter, "heading", _OWN_FLAGS), []).append(row)
            elif not usual.isdisjoint(parameter.opts):
                sections[_OWN_FLAGS].append(row)
        sections[_OWN_FLAGS].sort(key=lambda row: "--help" in row[0])  # Those two come last.
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=24)


class Commands(Command, click.Group):
    """The program, which lists its commands in their order of use, and any others after them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*filter(self.commands.get, _ORDER_OF_USE), *self.commands]))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


def command(*examples: tuple[str, str], **traits: Any) -> Callable[[Callable[..., Any]], Command]:
    """Make a command of a function, whose docstring is its description."""
    return click.command(cls=Command, examples=examples, **traits)


def options_under(heading: str) -> Callable[..., Callable[[Any], Any]]:
    """Return a form of `click.option` whose flags are listed under this heading."""
    return functools.partial(click.option, cls=Option, heading=heading)
