"""The folder that holds the files of the named sets, and their download into it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import pooch

from fourf.data.named.binaries import DamagedFileError
from fourf.exceptions import FourfError

TIMEOUT = 30.0  # seconds of silence from the server

Content = TypeVar("Content")


def fetch(name: str, file: str, origin: str, read: Callable[[Path], Content]) -> Content:
    """What `read` makes of one file of the set `name`, downloaded from `origin` if missing.

    `read` is also the check: it raises `DamagedFileError` unless the content is the expected one.
    """
    root = Path(os.environ.get("FOURF_DATA") or pooch.os_cache("fourf")).expanduser()
    path = root / name / file
    mirror = os.environ.get("FOURF_MIRROR")
    address = f"{mirror.rstrip('/')}/{name}/{file}" if mirror else f"{origin}/{file}"
    # A link to an unmounted disk is still the user's file, and is not to be replaced.
    if not os.path.lexists(path):
        return _download(address, path, read)
    try:
        return read(path)
    except DamagedFileError as error:
        raise FourfError(
            f"{path} is damaged ({error}); delete it to have it downloaded again, "
            f"or replace it with {address}"
        ) from error
    except OSError as error:
        raise FourfError(
            f"cannot read {path} ({error.strerror}); make it a readable file, "
            "or set FOURF_DATA to another folder"
        ) from error


def _download(address: str, path: Path, read: Callable[[Path], Content]) -> Content:
    # Not pooch.retrieve, which can check only the hash of a whole file, not an archive's members.
    download = pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**20)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=path.parent) as scratch:
            print(f"Downloading {address} to {path.parent}", file=sys.stderr)
            candidate = Path(scratch, path.name)
            download(address, candidate, None)
            content = read(candidate)
            candidate.replace(path)
    # The errors of requests are OSErrors; a malformed address can also give a bare ValueError.
    except (OSError, ValueError, DamagedFileError) as error:
        raise FourfError(
            f"cannot download {path.name} from {address} ({error}); put it in {path.parent} by "
            "hand, or set FOURF_MIRROR to another server or FOURF_DATA to another folder"
        ) from error
    return content
