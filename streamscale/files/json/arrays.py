"""Reads one JSON array as JSON Lines, with a line for each of its items."""

import re
from typing import Any

import numpy as np

from streamscale.errors import DataError
from streamscale.files.streams.input_stream import Text
from streamscale.native import startup
from streamscale.native.compiler import kernel

# A log's "[INFO]" is just a bad line.
_STARTS_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[\[\]{]").match
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _LF, _CR = b'"\\, \n\r'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_DEPTH, _IN_STRING, _IS_ESCAPED, _HAS_ENDED = range(4)


class JsonText:
    """The text of a file of JSON. If that is one array, its items become lines."""

    def __init__(self, source: Text) -> None:
        self.name, self._source = source.name, source
        self._start, self.has_paused = source.read(4096), False
        self.is_array = bool(_STARTS_ARRAY(self._start))
        self._state = np.zeros(4, np.int64)

    def read(self, size: int) -> bytes:
        more = b"" if self._start and self._source.has_paused else self._source.read(size)
        data, self._start, self.has_paused = self._start + more, b"", self._source.has_paused
        if not self.is_array:
            return data
        text = bytearray(data)
        if startup.prefers_python(_split_items, 5e-7 * len(text)):
            is_whole = startup.interpreted(_split_items)(text, self._state)
        else:
            is_whole = _split_items(np.frombuffer(text, np.uint8), self._state)
        if not is_whole:
            raise DataError(
                f"{self.name} starts with a JSON array, but goes on after its end; write one "
                "array, or one object on each line"
            )
        if not data and not self._state[_HAS_ENDED]:
            raise DataError(f"{self.name} is cut off, since its JSON array does not end")
        return bytes(text)


@kernel
def _split_items(text: Any, state: Any) -> bool:
    """Blank the array's own brackets and all line ends, and end a line after each item.

    Return False if more than space follows the array. `state` goes on from call to call.
    """
    depth, in_string, is_escaped = state[_DEPTH], state[_IN_STRING], state[_IS_ESCAPED]
    for at in range(len(text)):
        byte = text[at]
        if in_string:
            in_string = int(byte != _QUOTE or is_escaped == 1)
            is_escaped = int(byte == _BACKSLASH and is_escaped == 0)
        elif state[_HAS_ENDED] and byte > _SPACE:
            return False
        elif byte == _QUOTE:
            in_string = 1
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
            text[at] = _SPACE if depth == 1 else byte
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
            if depth == 0:
                text[at], state[_HAS_ENDED] = _SPACE, 1
        elif byte in (_LF, _CR):
            text[at] = _SPACE
        elif byte == _COMMA and depth == 1:
            text[at] = _LF
    state[_DEPTH], state[_IN_STRING], state[_IS_ESCAPED] = depth, in_string, is_escaped
    return True
