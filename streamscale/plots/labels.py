"""Users' names as labels: never markup, never too long, never a missing glyph."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from matplotlib import font_manager, rcParams

from streamscale.wording import escaped, printable, width_of

_MOST_CELLS = 32


def labels_for(
    names: Iterable[object], among: Iterable[object] = ()
) -> tuple[list[str], dict[str, Any]]:
    """Return a label for each name, and the text properties to draw them with.

    A long name is shortened so that it still differs from the rest, and from those in `among`.
    """
    texts, families = [printable(name) for name in names], list(rcParams["font.family"])
    escapes = {}
    if rcParams["svg.fonttype"] != "none":  # Otherwise the viewer's fonts draw the text.
        for char in sorted(char for char in set("".join(texts)) if not char.isascii()):
            if family := _family_with(char, tuple(families)):
                families = list(dict.fromkeys([*families, family]))
            else:
                escapes[ord(char)] = escaped(char)
    texts = [text.translate(escapes) for text in texts]
    short = _told_apart({*texts, *(printable(name).translate(escapes) for name in among)})
    traits = {"parse_math": False, "usetex": False, "fontfamily": families}
    return [short[text] for text in texts], traits


@functools.lru_cache(4096)
def _family_with(char: str, preferred: tuple[str, ...]) -> str | None:
    fonts = font_manager.fontManager.ttflist
    regular = {font.name for font in fonts if (font.style, font.weight) == ("normal", 400)}
    # Last Resort has a placeholder for every character.
    others = sorted(name for name in regular if not name.startswith("Last Resort"))
    for family in (*preferred, *others):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(path).get_char_index(ord(char)):
            return family
    return None


def _told_apart(texts: set[str]) -> dict[str, str]:
    """Shorten the texts. Those that would then look alike keep the part in which they differ."""
    labels, groups = {text: _shortened(text) for text in texts}, defaultdict(list)
    for text, label in labels.items():
        groups[label].append(text)
    for alike in (group for group in groups.values() if len(group) > 1):
        heads = {text: f"{_start(text, _MOST_CELLS - 1)}…" for text in alike}
        if len(set(heads.values())) < len(alike):
            start = max(_shared(alike) - 4, 0)
            end = max(_shared([text[start:][::-1] for text in alike]) - 4, 0)
            for text in alike:
                middle = text[start : len(text) - end]
                heads[text] = _shortened(f"{text[:6]}…{middle}{'…' if end else ''}")
        labels |= heads
    return labels


def _shared(texts: list[str]) -> int:
    """Return the length of the start that some different texts have in common."""
    return [len(set(chars)) > 1 for chars in zip_longest(*texts)].index(True)


def _shortened(text: str) -> str:
    if _start(text, _MOST_CELLS) == text:
        return text
    half = _MOST_CELLS // 2
    return f"{_start(text, half)}…{_start(text[::-1], half - 1)[::-1]}"


def _start(text: str, cells: int) -> str:
    for index, char in enumerate(text):
        cells -= width_of(char)
        if cells < 0:
            return text[:index]
    return text
