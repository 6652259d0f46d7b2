"""Text that XML can hold."""

from farm.files.escaping import printable

_NOT_CHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def xml_text(text: str) -> str:
    return printable(text).translate(_NOT_CHARACTERS)
