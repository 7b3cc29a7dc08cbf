"""Text that can be printed whatever the encoding of stdout, which for a pipe on Windows is not Unicode."""

import re
import sys
import unicodedata

_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_SPELLINGS = {
    "−": "-",
    "–": "-",
    "±": "+/-",
    "×": "x",
    "·": "*",
    "‖": "|",
    "√": "sqrt",
    "Σ": "sum",
    "∂": "d",
    "…": "...",
}


def printable(text: str) -> str:
    """`text` itself if stdout can encode it, and otherwise in ASCII, with ``x^2`` for x² and ``theta`` for θ."""
    try:
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        text = _SUPERSCRIPTS.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
        return "".join(map(_in_ascii, text))
    return text


class Printable:
    """An object that prints as its `repr`, in characters that stdout has."""

    def __str__(self) -> str:
        return printable(repr(self))


def _in_ascii(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        return (greek[2].lower() if greek[1] == "SMALL" else greek[2].title()).replace("amda", "ambda")
    return character.encode("ascii", "backslashreplace").decode()
