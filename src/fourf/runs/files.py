"""Files that are whole or absent, whenever the program stops."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fourf.exceptions import FourfError
from fourf.runs.format import Progress
from fourf.settings import Settings

PARTIAL = ".partial"

Facts = TypeVar("Facts", bound=Settings)


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise FourfError(
            f"cannot write {path}: {error.strerror}; what was saved before is kept"
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def read_json(
    path: Path, kind: type[Facts], version: int, remedy: str = "restore it from a copy"
) -> Facts:
    """A file that states its format."""
    try:
        table = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FourfError(f"{path} is damaged ({error}); {remedy}") from None
    if isinstance(table, dict) and table.get("format", version) != version:
        found = f"{table['format']!r:.20}"
        raise FourfError(
            f"{path} has format {found}, and this fourf reads {version}; upgrade fourf"
        )
    return kind.read(table, f"{path} is damaged")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], progress: Progress) -> None:
    write_checked(path, tensors, "progress", progress)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Progress]:
    return read_checked(path, "progress", Progress)


def write_checked(path: Path, tensors: Mapping[str, Tensor], key: str, facts: Settings) -> None:
    """Tensors, with facts about them under `key` in the header, and checksums of both."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = facts.model_dump_json()
    metadata = {key: text, "sha256": _digest(plain), "header_sha256": _header_digest(plain, text)}
    write_atomically(path, safetensors.torch.save(plain, metadata))


def read_checked(path: Path, key: str, kind: type[Facts]) -> tuple[dict[str, Tensor], Facts]:
    try:
        # Opened here first, because safetensors calls every file that it cannot open missing.
        with path.open("rb"), safetensors.safe_open(path, "pt") as file:
            names, metadata = file.keys(), file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in names}
        header = _header_digest(tensors, metadata.get(key, ""))
        # The first release stored no checksum of the header.
        sums = metadata.get("sha256"), metadata.get("header_sha256", header)
        if sums != (_digest(tensors), header):
            raise ValueError("its checksum does not match")
        return tensors, kind.read(json.loads(metadata.get(key, "")))
    except OSError as error:
        reason = error.strerror or error
        raise FourfError(f"cannot read {path} ({reason}); restore it from a copy") from None
    except (safetensors.SafetensorError, ValueError, RuntimeError) as error:
        raise FourfError(f"{path} is damaged ({error}); restore it from a copy") from None


def _header_digest(tensors: Mapping[str, Tensor], text: str) -> str:
    layout = [(name, str(each.dtype), list(each.shape)) for name, each in sorted(tensors.items())]
    return hashlib.sha256(json.dumps([layout, text]).encode()).hexdigest()


def _digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
