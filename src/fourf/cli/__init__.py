"""The command line, which imports PyTorch only once a command runs, so that help is instant."""

import atexit
import codecs
import functools
import gc
import io
import os
import sys
import unicodedata
import warnings
from pathlib import Path

from fourf.cli.commands import app
from fourf.exceptions import FourfError

_IN_ASCII = {
    **dict(zip("µμ×·−–—‘’“”─│", "uux*---''\"\"-|", strict=True)),
    **{"±": "+/-", "π": "pi", "λ": "lambda", "°": " deg", "→": "->", "≤": "<=", "≥": ">="},
}


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    """Return an ASCII spelling of a character that the console cannot show, such as u for µ."""
    assert isinstance(error, UnicodeEncodeError)
    plain = unicodedata.normalize("NFKC", error.object[error.start])
    return _IN_ASCII.get(plain, plain).encode("ascii", "backslashreplace").decode(), error.start + 1


def main() -> None:
    """Run the command in `sys.argv`, and print a user's mistake as one line with no traceback."""
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115 (the first process speaks for all)
    gc.set_threshold(50_000)  # by default, PyTorch's many objects are searched again and again
    atexit.register(gc.freeze)  # and several more times on the way out
    codecs.register_error("fourf", _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="fourf")
    try:
        with warnings.catch_warnings():
            say_once = functools.cache(lambda text: print("warning:", text, file=sys.stderr))
            warnings.showwarning = lambda message, *_, **__: say_once(str(message))
            app(prog_name="fourf")
    except FourfError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
