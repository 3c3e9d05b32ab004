"""Whether the planes are sampled finely enough, see each other, and hold their pictures."""

import itertools
import math
from collections.abc import Iterator

from fourf.analysis.rules.finding import Finding, area, error, metres, warning
from fourf.analysis.survey import Passage, Survey
from fourf.nn import Convolution, Detectors, FreeSpace, Layer
from fourf.nn.stages.fourier_plane import FourierPlane
from fourf.optics import sampling
from fourf.optics.free_space import is_near
from fourf.units import rounded_up

SLACK = 1.001


def pixels_are_sampled(survey: Survey) -> Iterator[Finding]:
    for passage in survey.of_kind(Layer):
        pitch, sample = passage.stage.settings.pitch, passage.before.pitch
        ratio = pitch / sample
        problem = f"its pixels are {metres(pitch)}, but the light is sampled every {metres(sample)}"
        remedy = (
            f"give the plane before it a pitch of {metres(pitch * survey.source.pitch / sample)} "
            "or a whole fraction of it, or put a free-space stage between them"
        )
        across = ratio * passage.stage.settings.grid.aspect / passage.before.grid.aspect
        drift = max(abs(each - round(each)) for each in (ratio, across))
        if ratio * SLACK < 1:
            yield error("sampling", passage.stage, f"{problem}, so they are averaged away", remedy)
        elif ratio < 3 and drift * max(passage.stage.settings.pixels) > 0.1:
            yield warning("sampling", passage.stage, f"{problem}, so their edges blur", remedy)
    readout, sample = survey.network.readout, survey.last.pitch
    if isinstance(readout, Detectors) and readout.settings.side * SLACK < sample:
        side = metres(readout.settings.side)
        problem = f"detectors of {side} are smaller than the samples, {metres(sample)}"
        yield error("sampling", readout, problem, "widen their extent or their size")


def layers_are_fully_connected(survey: Survey) -> Iterator[Finding]:
    samples = 1.0  # along a pixel of the last modulator
    for passage in survey.passages:
        source, target = passage.before.grid, passage.after.grid
        if isinstance(passage.stage, Layer):
            samples = max(passage.stage.settings.pitch / source.pitch, 1)
        if not isinstance(passage.stage, FreeSpace) or not source.pixelated:
            continue
        if passage.onto is None or passage.onto.ahead:  # no layer or detector lies there
            continue
        gap, wavelength = passage.stage.length, min(survey.network.encoder.wavelengths)
        reach = sampling.reach(source, target)
        needed = sampling.aliasing_distance(reach, samples * source.pitch, wavelength)
        resolved = 0.9 * sampling.aliasing_distance(reach, target.pitch, wavelength)
        if needed <= gap * SLACK < resolved:
            problem = (
                f"over {metres(gap)}, light arrives too steeply for {metres(target.pitch)} pixels"
            )
            remedy = (
                f"use {metres(rounded_up(resolved))} or more, or confirm with eval --oversample 3"
            )
            yield warning("sampling", passage.stage, problem, remedy)
        if gap * SLACK < needed:
            problem = (
                f"over {metres(gap)} a pixel lights {metres(reach * gap / needed)} to each side, "
                f"but the far edge of the next plane is {metres(reach)} away"
            )
            remedy = f"use {metres(rounded_up(needed))} or more to connect the planes fully"
            if is_near(source, target, wavelength, gap):
                factor = min(max(math.ceil(needed / samples / gap), 3), 16)
                remedy += f", or confirm the result with eval --oversample {factor}"
            yield warning("connection", passage.stage, problem, remedy)


def unbounded_planes_hold_their_light(survey: Survey) -> Iterator[Finding]:
    for passage in survey.of_kind(FreeSpace):
        kept = (passage.after.power.sum() / passage.before.power.sum()).item()
        if passage.onto is None and passage.stage.settings.window is None and kept < 0.9:
            size, grid = area(passage.after.grid.size), passage.before.grid
            spread = sampling.walk(passage.stage.length, grid.pitch, passage.before.wavelength)
            problem = f"only {100 * kept:.0f} % of its light stays in the {size} that are simulated"
            remedy = f"give it a window, up to {metres(max(grid.size) + 2 * spread)} for all of it"
            yield warning("cropping", passage.stage, problem, remedy)


def layers_are_apart(survey: Survey) -> Iterator[Finding]:
    for first, second in itertools.pairwise(survey.passages):
        if isinstance(first.stage, Layer) and isinstance(second.stage, Layer):
            problem = f"it is 0 mm behind {first.stage.name}, so the two act as one"
            yield warning("touching", second.stage, problem, "put a free-space stage between them")


def fourier_masks_match_the_spectrum(survey: Survey) -> Iterator[Finding]:
    for passage in survey.of_kind(FourierPlane):
        stage = passage.stage
        assert isinstance(stage, FourierPlane)
        focal_length = stage.focal_length
        spectrum = passage.before.wavelength * focal_length / passage.before.pitch
        mask = min(stage.settings.grid.size)
        if not spectrum / 4 <= mask <= 2 * spectrum:
            result = "detail is cut off" if mask < spectrum else "most of its pixels are dark"
            problem = f"the image's spectrum is {metres(spectrum)} wide and the mask {metres(mask)}"
            remedy = f"use a focal length near {metres(focal_length * mask / spectrum)}"
            yield warning("spectrum", stage, f"{problem}, so {result}", remedy)


def feature_maps_lie_apart(survey: Survey) -> Iterator[Finding]:
    for passage in survey.of_kind(Convolution):
        settings = passage.stage.settings
        feature, spacing = max(_feature_size(passage)), settings.kernel_spacing
        if settings.kernels > 1 and feature > spacing * SLACK:
            problem = f"feature maps are {metres(feature)} wide but {metres(spacing)} apart"
            remedy = f"use a kernel_spacing of {metres(rounded_up(feature))} or more"
            yield warning("overlap", passage.stage, f"{problem}, so they overlap", remedy)


def feature_maps_fit(survey: Survey) -> Iterator[Finding]:
    for passage in survey.of_kind(Convolution):
        stage, settings, window = passage.stage, passage.stage.settings, passage.after.grid.size
        spans = [
            (tiles - 1) * settings.kernel_spacing + feature
            for tiles, feature in zip(settings.tiles, _feature_size(passage), strict=True)
        ]
        height, width = (span * stage.magnification for span in spans)
        if height > window[0] * SLACK or width > window[1] * SLACK:
            problem = f"the feature maps cover {area((height, width))}"
            remedy = "widen the window or the next layer, or use fewer or closer kernels"
            yield error(
                "window", stage, f"{problem} and leave the window of {area(window)}", remedy
            )
        period = passage.before.wavelength * settings.focal_length / settings.pitch
        if max(spans) > period:
            problem = (
                f"the feature maps span {metres(max(spans))}, but mask pixels of "
                f"{metres(settings.pitch)} repeat the picture every {metres(period)}"
            )
            shortest = metres(rounded_up(settings.focal_length * max(spans) / period))
            remedy = f"use a focal length of {shortest} or more, or finer pixels"
            yield error("ghosts", stage, problem, remedy)


def _feature_size(passage: Passage) -> list[float]:
    settings = passage.stage.settings
    kernel = (settings.kernel_size - 1) * settings.kernel_pitch
    return [side + kernel for side in passage.before.grid.size]


RULES = (
    pixels_are_sampled,
    layers_are_fully_connected,
    unbounded_planes_hold_their_light,
    layers_are_apart,
    fourier_masks_match_the_spectrum,
    feature_maps_lie_apart,
    feature_maps_fit,
)
