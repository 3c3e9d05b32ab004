"""The command line. It imports PyTorch only once a command runs, so that help is instant."""

import os
import sys
import warnings
from pathlib import Path

from fourf.cli.commands import app
from fourf.exceptions import FourfError


def main() -> None:
    """Run a command. A user's mistake ends with one message, and no traceback."""
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115 (the first process speaks for all)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                "warning:", message, file=sys.stderr
            )
            app(prog_name="fourf")
    except FourfError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
