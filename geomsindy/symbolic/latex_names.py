"""Users' names in LaTeX. Whatever a name holds, it stays text."""

import re
import unicodedata

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_ACCENT = "[\u0300-\u036f]"
# Math-mode escapes, which LaTeX and MathJax read, as does Matplotlib but for # and &. Braces disarm HTML's < and &.
_ESCAPES = {
    **{character: "\\" + character for character in "#$%_{} "},
    **{letter: f"{{\\{name}}}" for letter, name in _GREEK.items()},
    **{quote: rf"\text{{{quote}}}" for quote in '"`'},
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "&": r"{\&}",
    "<": "{<}",
    ">": "{>}",
    "'": r"{\prime}",
}


def latex_text(text: str) -> str:
    """Upright math-mode LaTeX that shows `text` literally."""
    return r"\mathrm{" + "".join(map(_escaped, re.findall(f"(?s).{_ACCENT}*", text))) + "}"


def latex_prose(text: str) -> str:
    """`latex_text` for a sentence, whose words and punctuation are set as text."""
    pieces = re.split(f"([A-Za-z0-9 .,:;()'/-]+)(?!{_ACCENT})", text)
    return "".join(rf"\text{{{piece}}}" if i % 2 else latex_text(piece) for i, piece in enumerate(pieces) if piece)


def latex_name(name: str) -> str:
    r"""LaTeX for a variable: ``q0`` is ``q_{0}``, ``θ`` is ``\theta``, ``x_dot`` and ``ẋ`` are ``\dot{x}``."""
    undotted = re.sub("(?<=^.)\u0307|_dot$", "", unicodedata.normalize("NFD", name), count=1)
    dotted = undotted != unicodedata.normalize("NFD", name)
    match = re.fullmatch(r"([^\W\d_]+)(?:([0-9]+)|_([A-Za-z0-9]+))?", unicodedata.normalize("NFC", undotted))
    if match is None:
        return latex_text(name)
    stem, subscript = _GREEK.get(match[1], match[1]), match[2] or match[3]
    if stem in _GREEK.values():
        stem = "\\" + stem
    elif len(stem) > 1 or not stem.isascii():
        stem = latex_text(stem)
    if dotted:
        stem = rf"\dot{{{stem}}}"
    return f"{stem}_{{{subscript}}}" if subscript else stem


def _escaped(character: str) -> str:
    """One character with its accents, which KaTeX refuses on their own."""
    if re.search(_ACCENT, character):
        return (
            rf"\text{{{character}}}"
            if character[0].isalpha()
            else "".join(map(_escaped, re.sub(_ACCENT, "", character)))
        )
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return r"\ "
    return character if character.isascii() else rf"\text{{{character}}}"
