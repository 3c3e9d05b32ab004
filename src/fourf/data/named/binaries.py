"""Readers of the IDX and CIFAR-10 binary formats, for files whose checksums are known."""

import gzip
import hashlib
import struct
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fourf.data.dataset import Split

CIFAR_FOLDER = "cifar-10-batches-bin"
CIFAR_SHAPE = (3, 32, 32)
CIFAR_RECORD = 1 + 3 * 32 * 32  # bytes: the label, then the image


class DamagedFileError(Exception):
    """A file's content is not the published one."""


def read_idx(path: Path, md5: str) -> Tensor:
    """The uint8 array in a gzipped IDX file."""
    packed = path.read_bytes()
    _verify(packed, md5, "its MD5")
    content = gzip.decompress(packed)
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, offset=4)
    return torch.tensor(np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape))


def read_cifar(path: Path, md5s: Mapping[str, str], batch_size: int) -> Split:
    """The records of the batch files named in `md5s`, in that order, from a CIFAR-10 archive.

    The members are checked and not the archive, whose checksum changes when it is repacked.
    """
    images = torch.empty(len(md5s), batch_size, *CIFAR_SHAPE, dtype=torch.uint8)
    labels = torch.empty(len(md5s), batch_size, dtype=torch.int64)
    missing = {f"{CIFAR_FOLDER}/{name}": (slot, name) for slot, name in enumerate(md5s)}
    try:
        with tarfile.open(path, "r:gz") as archive:
            # In the archive's own order, since every step back would unpack it from the start.
            for member in archive:
                if not (member.isfile() and member.name in missing):
                    continue
                slot, name = missing.pop(member.name)
                stream = archive.extractfile(member)
                assert stream is not None
                content = stream.read(batch_size * CIFAR_RECORD)
                _verify(content, md5s[name], f"the MD5 of {name}")
                records = np.frombuffer(content, np.uint8).reshape(batch_size, CIFAR_RECORD)
                labels.numpy()[slot] = records[:, 0]
                images.numpy()[slot] = records[:, 1:].reshape(batch_size, *CIFAR_SHAPE)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DamagedFileError(f"it does not unpack: {error}") from error
    if missing:
        raise DamagedFileError(f"it lacks {', '.join(missing)}")
    return Split(images.flatten(0, 1), labels.flatten())


def _verify(content: bytes, md5: str, subject: str) -> None:
    found = hashlib.md5(content, usedforsecurity=False).hexdigest()
    if found != md5:
        raise DamagedFileError(f"{subject} is {found}, not {md5}")
