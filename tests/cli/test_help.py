"""Each command's help has examples that parse, and explains every flag in a sentence."""

import re
import shlex

import click
import pytest

from streamscale.cli.run import commands

each_command = pytest.mark.parametrize("name", commands.commands)


def flags_of(name):
    return [slot for slot in commands.commands[name].params if isinstance(slot, click.Option)]


@each_command
def test_the_help_has_examples_that_the_command_accepts(name, command):
    lines = re.findall(r"^ +\$ (.+)", command(f"{name} --help").out, re.MULTILINE)
    assert lines
    for line in lines:
        program, called, *arguments = shlex.split(line)
        assert (program, called) == ("streamscale", name)
        assert commands.commands[name].make_context(name, arguments).args == []


@each_command
def test_every_flag_is_listed_once_and_has_a_sentence(name, command):
    listed = re.findall(r"^  (-[\w-]+)", command(f"{name} --help-all").out, re.MULTILINE)
    shown = [slot.opts[0] for slot in flags_of(name) if not slot.hidden]
    assert sorted(listed) == sorted(["-h", *shown])
    for slot in flags_of(name):
        assert re.fullmatch(r"[A-Z]\S*( \S+){2,}\.( \[default: .+\])?", slot.help or ""), slot.opts


@each_command
def test_the_help_fits_in_80_lines_and_has_the_flags_of_its_examples(name, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text, known = command(f"{name} --help").out, {x for slot in flags_of(name) for x in slot.opts}
    assert len(text.splitlines()) <= 80
    assert (commands.commands[name].usual or set()) <= known | {"--help"}
    examples, _, listed = text.partition("\nOptions:")
    for flag in re.findall(r" (--?[a-z-]+)", " ".join(re.findall(r"\$ .+", examples))):
        assert re.search(rf"^  (\S+, )?{flag}\b", listed, re.MULTILINE), flag
    assert ("--help-all" in text) == (text != command(f"{name} --help-all").out)


@each_command
def test_no_heading_has_a_long_list_of_flags(name, command):
    for section in re.split(r"\n(?=\S)", command(f"{name} --help-all").out):
        assert len(re.findall(r"^  -", section, re.MULTILINE)) <= 15, section


def test_the_program_lists_every_command_with_a_whole_sentence(command):
    text = command("--help").out
    listed = re.findall(r"^  ([a-z]+) +[A-Z].*\w\.$", text, re.MULTILINE)
    assert (listed[0], sorted(listed)) == ("scale", sorted(commands.commands))
    assert "$ streamscale scale " in text
