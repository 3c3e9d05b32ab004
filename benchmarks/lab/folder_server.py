"""The user's side of a folder bench: its bench file, and a program that answers its requests."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image


def bench_file(parts, table):
    """Describe the devices as their data sheets do, from the constants of a table's module."""
    lines = [
        'kind = "folder"',
        'folder = "exchange"',
        'timeout = "60 s"',
        "[cameras.main.camera]",
        'kind = "camera"',
        f'pitch = "{parts.PIXEL * table.binning * 1e6:g} um"',
        f"pixels = {list(table.shape)}",
        f"bits = {int(table.faults['bits'])}",
        f"full_well = {parts.FULL_WELL * table.binning**2}",
        f"read_noise = {parts.READ_NOISE * table.binning}",
        f"quantum_efficiency = {parts.QUANTUM_EFFICIENCY}",
        f"filter_density = {parts.DENSITY}",
        *(f'{end}_exposure = "{table.faults[end]:g} s"' for end in ("shortest", "longest")),
    ]
    for name in parts.DISPLAYS:
        if name.startswith("layer"):  # The design names no device for these.
            lines += [f'[displays."{name}".device]', 'kind = "slm"']
            lines += [f'pitch = "{parts.PITCH * 1e6:g} um"', f"pixels = {list(parts.PANEL)}"]
    return "\n".join(lines) + "\n"


def centred(image, panel):
    """Put a pattern in the middle of a black panel."""
    return np.pad(
        image, [((whole - own) // 2,) * 2 for whole, own in zip(panel, image.shape, strict=True)]
    )


@contextlib.contextmanager
def served(parts, table, folder):
    """Let a table answer the requests that appear in a folder."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(_serve, parts, table, folder, stop)
        try:
            yield
        finally:
            stop.set()
        server.result()  # An error of the table must not pass for a refusal.


def _serve(parts, table, folder, stop):
    requests, frames, shown = folder / "requests", folder / "frames", {}
    for each in (requests, frames):
        each.mkdir(parents=True, exist_ok=True)
    while not stop.is_set():
        names = sorted(path.stem for path in requests.glob("*.json"))
        waiting = [name for name in names if not (frames / f"{name}.tif").exists()]
        for name in waiting:
            try:
                request = json.loads((requests / f"{name}.json").read_text())
                for display, pattern in request["patterns"].items():
                    if shown.get(display) != pattern:
                        with Image.open(folder / pattern) as image:
                            greys = np.asarray(image.convert("L"))
                        table.show({display: centred(greys, parts.PANEL)})
                        shown[display] = pattern
            except (FileNotFoundError, json.JSONDecodeError):
                break  # The request was withdrawn, or it is still being written.
            Image.fromarray(table.snap(request["exposure_s"])).save(folder / "frame.part", "TIFF")
            (folder / "frame.part").replace(frames / f"{name}.tif")
        time.sleep(0.003)
