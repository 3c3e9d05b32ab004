"""The folder that keeps decoded images, so that only the first pass over a set is slow."""

import contextlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import filelock
import pooch

from fourf.data.own.decoded import Decoded, read_decoded, write_decoded
from fourf.data.own.sources import Size, Source, digest
from fourf.exceptions import FourfError

FORMAT = 1
FROM_PYTHON = "python:"
"""What the name of data from Python starts with. It ends with their checksum."""
KEPT_SECONDS = 30 * 86400


def decode(source: Source, size_for: Callable[[Size], Size], room: Size = (256, 256)) -> Decoded:
    """The source's images, at the size that `size_for` makes of their usual one.

    Target pictures are shrunk to fit `room`.
    """
    root = _root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        found = (_decode_files if source.stamp else _decode_object)(source, size_for, room)
    except OSError as error:
        path = Path(error.filename or root)
        if error.errno is None or not (path.is_relative_to(root) or root.is_relative_to(path)):
            raise  # the user's own code met it
        raise FourfError(
            f"cannot keep the decoded images of {source.name} in {root} ({error.strerror}); "
            "make room there, or set FOURF_CACHE to another folder"
        ) from error
    _forget_unused()
    return found


def decoded_earlier(name: str) -> Decoded:
    """Data that came from Python."""
    if (found := read_decoded(_home(name), name)) is None:
        raise FourfError(
            f"the data {name} came from Python, and their copy is no longer in {_root()}; "
            "pass the same Dataset as data="
        )
    with contextlib.suppress(OSError):
        os.utime(_home(name))
    return found


def _root() -> Path:
    root = Path(os.environ.get("FOURF_CACHE") or pooch.os_cache("fourf")).expanduser()
    return root / f"decoded-{FORMAT}"


def _home(name: str) -> Path:
    return _root() / digest(name)


def _decode_files(source: Source, size_for: Callable[[Size], Size], room: Size) -> Decoded:
    home = _home(source.name if source.targets == "classes" else f"{source.targets}:{source.name}")
    with filelock.FileLock(home.with_suffix(".lock")):
        note = home / f"{source.stamp}.json"
        try:
            shape = tuple(json.loads(note.read_bytes()))
        except (FileNotFoundError, ValueError):
            shape = source.shape()
            shutil.rmtree(home, ignore_errors=True)  # the same data, as they were before
            home.mkdir(exist_ok=True)
            note.write_text(json.dumps(shape))
        os.utime(home)
        size = size_for(shape[1:])
        sizes = (*size, *room) if source.target_shape else size
        entry = home / f"{source.stamp}-{'x'.join(map(str, sizes))}"
        return read_decoded(entry, source.name) or write_decoded(source, shape, size, room, entry)


def _decode_object(source: Source, size_for: Callable[[Size], Size], room: Size) -> Decoded:
    shape, scratch = source.shape(), _home(uuid.uuid4().hex)
    try:
        write_decoded(source, shape, size_for(shape[1:]), room, scratch)
        name = f"{FROM_PYTHON}{source.name}-{digest((scratch / 'index').read_bytes())}"
        with filelock.FileLock(_home(name).with_suffix(".lock")):
            if read_decoded(_home(name), name) is None:
                shutil.rmtree(_home(name), ignore_errors=True)
                scratch.rename(_home(name))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return decoded_earlier(name)


def _forget_unused() -> None:
    for home in _root().glob("[0-9a-f]" * 16):
        with contextlib.suppress(OSError):
            if time.time() - home.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(home)
                home.with_suffix(".lock").unlink()
