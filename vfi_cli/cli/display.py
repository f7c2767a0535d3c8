"""What the commands show on the terminal."""

import sys


def printable(text: str) -> str:
    """Escape control characters, so that a file's name or tag cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(line: str) -> None:
    """Print one line of plain text on stderr, which leaves stdout to video and JSON."""
    print(printable(line), file=sys.stderr)
