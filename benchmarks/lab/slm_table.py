"""An optical table with three phase-only SLMs, simulated without any of fourf's code.

A 532 nm beam meets an amplitude modulator, three LCoS SLMs and a bare CMOS sensor, which are 20 mm
apart with no lenses between them. The model comes from Fourier optics, so that it can check a
calibration from outside. `python benchmarks/lab/slm_table.py` compares it with closed forms.

Pairs are (down, right), as seen from the laser along the unfolded path. The input's middle and its
rows define the axes. The light is scalar, and a positive phase is a delay, so a phase that rises
to the right turns the light to the right. Light that misses a panel is lost.
"""

import math

import numpy as np
from scipy import fft, special
from table_faults import dice_for, draw, draw_setup, faults_at, laser_power
from table_optics import Sensor, centres, centroid, compare, rotation, sampler, turn

WAVELENGTH, GAP = 532e-9, 0.02
PITCH, PANEL, PATTERN = 8e-6, (96, 128), 64  # The network uses this many pixels along a side.
PIXEL, SENSOR, FULL_WELL, READ_NOISE = 3.45e-6, (224, 256), 11000, 4
QUANTUM_EFFICIENCY, DENSITY = 0.6, 0.0
POWER, SIDE = 1e-6, 56 * PITCH  # The design spreads its power evenly over a square of this side.
PHOTON = 6.62607015e-34 * 299792458 / WAVELENGTH
DISPLAYS = ("input", "layer 1", "layer 2", "layer 3")

# Light too steep for two samples along a pixel moves 1.3 mm in a gap, and so misses the next panel.
STEP, GRID = PITCH / 2, (2 * PANEL[0], 2 * PANEL[1])
FINE = 4  # The liquid crystal is modelled on this many cells along a pixel.

SIZES = {
    # Each SLM draws each of these between half of its size and all of it, with any sign.
    "offset": (0, 2, 12),  # The SLM's middle is this many pixels from the axis.
    "roll": (0, 0.2, 1),  # The SLM is rolled by this many degrees, from down toward right.
    "gap": (0, 0.3, 1.5),  # The gap in front of the SLM is this many millimetres too long.
    "steer": (0, 0.1, 0.5),  # The SLM's tilt turns the beam by this many milliradians.
    "drift": (0, 0.05, 0.25),  # The SLM moves this many pixels in 1,000 frames.
    "stroke": (0, 0.03, 0.12),  # The phase that 256 greys span is wrong by this share.
    "gamma": (0, 0.02, 0.08),  # The phase strays from a straight line by this share of the stroke.
    "crosstalk_skew": (0, 0.1, 0.3),  # The fringing field is longer on one side by this share.
    "glass": (0, 0.004, 0.015),  # The cover glass reflects this share of the power, coherently.
    "loss": (0, 0.1, 0.25),  # The SLM's mirror absorbs this share of the power.
    # The table draws each of these once, in the same way.
    "decentre": (0, 0.04, 0.12),  # The beam is this many millimetres from the input's middle.
    "tilt": (0, 0.2, 1),  # The beam is tilted by this many milliradians.
    "divergence": (0, 0.2, 1),  # The beam's wavefront is curved by this many dioptres.
    "leak_phase": (0, 0.5, 3.14),  # The light of black pixels has this phase, in radians.
    "camera_gap": (0, 0.3, 1.5),  # The gap in front of the camera is this many millimetres off.
    "camera_roll": (0, 0.4, 1.5),  # The camera is rolled by this many degrees.
    "camera_shift": (0, 0.03, 0.08),  # The camera is this many millimetres from the axis.
    "black": (0, 0.008, 0.025),  # The black level is this share of the full scale.
    "nonlinearity": (0, 0.01, 0.03),  # The gain has changed by this share at the full well.
    "room": (0, 0.5, 3),  # The room's light fills the well this many times in a second.
    # Each of these has exactly its size, though its shape or its course is drawn.
    "curvature": (0, 0.3, 1.5),  # Each SLM adds these waves, from peak to valley of the pattern.
    "ripple": (0, 0.015, 0.05),  # Each SLM adds these rms waves, with periods of 12 to 64 pixels.
    "stroke_variation": (0, 0.01, 0.03),  # The stroke varies by this rms share over the pattern.
    "crosstalk": (0, 0.25, 0.5),  # The phase is blurred by these rms pixels along its worse axis.
    "flicker": (0, 0.02, 0.1),  # One turn of phase jumps by these rms radians between frames.
    "fill": (1, 0.96, 0.93),  # The SLMs' electrodes cover this share of their area.
    "falling": (0, 0.5, 0.5),  # This is the chance that all three SLMs' phase falls with grey.
    "contrast": (1000, 500, 200),  # This is white over black in intensity, or 0 for no leak.
    "waist": (0, 1.2, 0.6),  # This is the 1/e² radius in millimetres, or 0 for an even beam.
    "mottle": (0, 0.01, 0.04),  # The beam's amplitude varies by this rms share.
    "light_range": (1, 1.5, 3),  # The light is drawn log-uniformly within this factor.
    "light": (0, 0, 0),  # If it is not 0, this is the beam's peak intensity over the design's.
    "wander": (0, 0.005, 0.02),  # The power wanders by this share, over some 200 frames.
    "jitter": (0, 0.001, 0.004),  # The power jumps by this share from frame to frame.
    "turns": (1, 4, 8),  # The camera lies in one of this many ways, of which 4 are flips.
    "noise": (1, 1, 1),  # This multiplies the shot noise and the read noise.
    "hot": (0, 5e-5, 3e-4),  # This share of the camera's pixels is hot.
    "gain": (0, 0.005, 0.015),  # The pixels' gains differ by this share, as a standard deviation.
    "fringes": (0, 0.02, 0.06),  # The sensor's glass makes fringes of this visibility.
    "dust": (0, 1, 3),  # This many specks of dust throw shadows on the sensor.
    "shortest": (40e-6, 40e-6, 40e-6),  # A shorter exposure is silently made this many seconds.
    "longest": (1, 1, 1),  # A longer exposure is silently made this many seconds.
    "bits": (10, 10, 10),  # The camera is read with this many bits.
}


def mesh(shape, pitch):
    """Give the places of a grid's cells, as a column and a row."""
    return centres(shape[0], pitch)[:, None], centres(shape[1], pitch)[None, :]


def over_pattern(values, y, x):
    """Give the values that lie on the square which the network uses."""
    return values[np.maximum(abs(y), abs(x)) < PATTERN * PITCH / 2]


def uneven(dice, y, x, periods):
    """Draw a map with periods in a range of pixels, with mean 0 and rms 1 over the pattern."""
    frequencies = 1 / PITCH / np.exp(dice.uniform(*np.log(periods), 24))
    angles, starts = dice.uniform(0, 2 * np.pi, (2, 24))
    down = turn(y * frequencies * np.sin(angles)) * np.exp(1j * starts) / frequencies
    values = (down @ turn((frequencies * np.cos(angles))[:, None] * x)).real
    inside = over_pattern(values, y, x)
    return (values - inside.mean()) / inside.std()


def bowl(dice, y, x):
    """Draw an astigmatic bowl that is 1 from peak to valley of the pattern."""
    down, right = dice.choice([-1, 1]) * dice.uniform(0.2, 1, 2)
    values = down * y**2 + right * x**2 + dice.uniform(-0.5, 0.5) * y * x
    return values / np.ptp(over_pattern(values, y, x))


def band_limiter(count, cells):
    """Give the matrix that samples a row of pixels without aliasing, from `cells` values in each.

    Each entry is the integral over one cell of the sinc that belongs to one sample.
    """
    edges = centres(count * cells + 1, PITCH / cells) - centres(2 * count, STEP)[:, None]
    return (np.diff(special.sici(np.pi * edges / STEP)[0]) / np.pi).astype(np.float32)


def fringing(count, width, skew):
    """Give the matrix that spreads a row of pixels' phases over the liquid crystal's cells.

    The kernel has two exponential tails of unequal length, a mean of 0 and an rms `width`.
    """
    after, before = np.array([1 + skew, 1 - skew]) * max(width, 1e-6) / (2 + 2 * skew**2) ** 0.5
    lag = centres(count * FINE, 1 / FINE)[:, None] - centres(count + 1, 1) + after - before
    tail = np.exp(-abs(lag) / np.where(lag < 0, before, after)) / (before + after)
    shares = -np.diff(np.where(lag < 0, before * tail, 1 - after * tail))
    shares[shares < 1e-9] = 0  # Denormal numbers would make the products slow.
    return (shares / shares.sum(1, keepdims=True)).astype(np.float32)


def pixel_weights(places, count):
    """Give the samples near camera pixels, and Lanczos weights that average over each pixel."""
    middle = places.reshape(-1, 1) / STEP + (count - 1) / 2
    cells = np.floor(middle) + np.arange(-2, 4)
    lag, node = (cells - middle).astype(np.float32), PIXEL / STEP / 12**0.5
    weights = sum(np.sinc(each) * np.sinc(each / 3) for each in (lag - node, lag + node))
    return cells.astype(np.int32), weights / weights.sum(1, keepdims=True)


class Gap:
    """The free space from a panel to the next plane, each of which has its own samples.

    The light is convolved with the Rayleigh-Sommerfeld kernel on a grid so large that nothing
    wraps round. The roll between the planes is one shear before the convolution and one after
    it, which errs in scale by half the square of the angle.
    """

    def __init__(self, start, end, shape):
        self._shape, shear = shape, math.sin(math.radians(start["roll"] - end["roll"]))
        onto = np.array([[1, 0], [shear, 1]]) @ rotation(-start["roll"])
        shift, self._drift = (
            onto @ np.subtract(end[name], start[name]) * PITCH for name in ("offset", "drift")
        )
        margin = 4 + math.ceil(abs(shear) * max(GRID))
        sizes = [fft.next_fast_len(a + b + margin, True) for a, b in zip(GRID, shape, strict=True)]
        self._frequencies = [fft.fftfreq(size, STEP) for size in sizes]
        lags = [
            ((np.arange(size) + a + margin // 2) % size - a - margin // 2 + (a - b) / 2) * STEP
            for size, a, b in zip(sizes, GRID, shape, strict=True)
        ]
        y, x = lags[0][:, None] + shift[0], lags[1][None, :] + shift[1]
        length = GAP + end["gap"] * 1e-3
        path = np.sqrt(length**2 + y**2 + (x - shear * y) ** 2)
        kernel = turn((path - length) / WAVELENGTH) * length * STEP**2 / (1j * WAVELENGTH * path**2)
        kernel *= np.maximum(abs(y), abs(x)) < path * WAVELENGTH / (2 * STEP)
        self._at_first = fft.fft2(kernel.astype(np.complex64))
        self._before = turn(-shear * np.outer(centres(GRID[0], STEP), self._frequencies[1]))
        self._after = turn(shear * np.outer(self._frequencies[0], centres(shape[1], STEP)))
        self.age(0)

    def age(self, thousands):
        """Put the planes where they have drifted to after some thousands of frames."""
        moves = zip(self._frequencies, self._drift * thousands, strict=True)
        self._transfer = self._at_first * np.outer(*(turn(each * moved) for each, moved in moves))

    def cross(self, field):
        """Give the field on the far plane."""
        field = fft.fft(field, self._transfer.shape[1], 1)
        field *= self._before
        field = fft.fft(field, self._transfer.shape[0], 0, overwrite_x=True)
        field *= self._transfer
        field = fft.ifft(field, axis=1, overwrite_x=True)[:, : self._shape[1]] * self._after
        return fft.ifft(field, axis=0, overwrite_x=True)[: self._shape[0]]


class Input:
    """The amplitude modulator, together with the beam that lights it."""

    def __init__(self, truth, seed):
        y, x = mesh(GRID, STEP)
        beam = 1 + truth["mottle"] * uneven(dice_for(seed, "mottle"), y, x, (10, 60))
        if truth["waist"]:
            radius = np.hypot(y * 1e3 - truth["decentre"][0], x * 1e3 - truth["decentre"][1])
            beam *= np.exp(-((radius / truth["waist"]) ** 2))
        path = (truth["tilt"][0] * y + truth["tilt"][1] * x) * 1e-3
        beam = beam * turn((path + truth["divergence"] * (y**2 + x**2) / 2) / WAVELENGTH)
        self._beam = (beam * math.sqrt(truth["light"] * POWER) / SIDE).astype(np.complex64)
        contrast = truth["contrast"]
        self._leak = np.complex64(contrast and np.exp(1j * truth["leak_phase"]) / contrast**0.5)
        self._limiters = [band_limiter(count, 1) for count in PANEL]

    def show(self, image):
        """Show an image of the whole panel."""
        amplitude = self._leak + (1 - self._leak) * (image / np.float32(255))
        self._field = self._beam * (self._limiters[0] @ amplitude @ self._limiters[1].T)

    def modulate(self, _):
        """Give the field that leaves the panel, in the square root of W/m²."""
        return self._field


class Layer:
    """A phase-only LCoS SLM, with the faults that the table drew for it."""

    def __init__(self, truth, seed, name):
        truth = truth | truth[name]

        def dice(fault):
            return dice_for(seed, f"the shape of {fault} on {name}")

        grey = np.arange(256) / 256
        bend = np.sin(np.pi * np.outer(grey, [1, 2, 3])) @ dice("gamma").normal(0, [1, 0.5, 0.15])
        self._curve = (grey + truth["gamma"] * bend / abs(bend).max()).astype(np.float32)
        thickness = uneven(dice("stroke_variation"), *mesh(PANEL, PITCH), (60, 250))
        stroke = (1 + truth["stroke"]) * (1 + truth["stroke_variation"] * thickness)
        self._stroke = (stroke * 2 * np.pi * (-1 if truth["falling"] else 1)).astype(np.float32)
        self._fringing = [
            fringing(count, width, truth["crosstalk_skew"] * (width == max(truth["blur"])))
            for count, width in zip(PANEL, truth["blur"], strict=True)
        ]
        # The grooves between the electrodes reflect nothing, and lie in each pixel's outer cells.
        covered = np.ones(FINE, np.float32)
        covered[[0, -1]] -= (1 - truth["fill"] ** 0.5) * FINE / 2
        self._limiters = [band_limiter(count, FINE) * np.tile(covered, count) for count in PANEL]

        y, x = mesh(GRID, STEP)
        steer = turn((truth["steer"][0] * y + truth["steer"][1] * x) * 1e-3 / WAVELENGTH)
        waves = truth["curvature"] * bowl(dice("curvature"), y, x)
        waves += truth["ripple"] * uneven(dice("ripple"), y, x, (12, 64))
        self._mirror = steer * turn(waves) * ((1 - truth["glass"]) * (1 - truth["loss"]) ** 0.5)
        # The glass is flat, but it is wedged against the backplane by up to 2 fringes in 1 mm.
        down, right, start = dice("glass").uniform(-1, 1, 3)
        self._glass = steer * turn(2e3 * (down * y + right * x) + start) * truth["glass"] ** 0.5
        self._flicker, self._course = truth["flicker"], dice("flicker")

    def show(self, image):
        """Show an image of the whole panel."""
        phase = self._fringing[0] @ (self._curve[image] * self._stroke) @ self._fringing[1].T
        real, imaginary = (
            self._limiters[0] @ part(phase) @ self._limiters[1].T for part in (np.cos, np.sin)
        )
        self._reflection = (real + 1j * imaginary) * self._mirror
        self._turns = (phase[::2, ::2] + phase[1::2, 1::2]) / (4 * np.pi)

    def modulate(self, field):
        """Give the field that leaves the panel, at a new moment of its flicker."""
        reflection = self._reflection
        if self._flicker:
            # The drive's ripple is a sine, which the camera catches at a random moment.
            jump = self._flicker * 2**0.5 * math.sin(self._course.uniform(0, 2 * np.pi))
            phase = jump * self._turns
            reflection = reflection * (np.cos(phase) + 1j * np.sin(phase))
        return field * (reflection + self._glass)


class Table:
    """The table, which shows whole panels and gives raw counts.

    `faults` holds the sizes, `truth` what was drawn from them, and `frames` the frames taken.
    What each SLM drew for itself is in `truth` under the SLM's name.
    """

    def __init__(self, faults=None, seed=0):
        self.faults, self.seed, self.frames = faults_at(SIZES, "none", faults), seed, 0
        self.shape, self.binning = SENSOR, 1
        self.truth = truth = self._draw()
        self._power = laser_power(seed, truth["wander"], truth["jitter"])
        response = 10**-DENSITY * PIXEL**2 * QUANTUM_EFFICIENCY / PHOTON / FULL_WELL
        self._sensor = Sensor(truth, seed, SENSOR, PIXEL, response, FULL_WELL, READ_NOISE)
        places = self._sensor.places()
        window = [2 * math.ceil(abs(place).max() / STEP) + 8 for place in places]
        self._onto_sensor = sampler(*map(pixel_weights, places, window), window)

        fixed = {"offset": (0, 0), "drift": (0, 0), "roll": 0}
        shift = np.array(truth["camera_shift"]) * 1e-3 / PITCH
        camera = fixed | {"offset": shift, "gap": truth["camera_gap"]}
        planes = [fixed, *(truth[name] for name in DISPLAYS[1:]), camera]
        self._gaps = list(map(Gap, planes[:-1], planes[1:], [GRID, GRID, GRID, window]))
        self._panels = [Input(truth, seed), *(Layer(truth, seed, name) for name in DISPLAYS[1:])]
        # This holds the field in front of each plane, as far along the table as it is still valid.
        self._fields, self._shown = [None], {}
        self.show({name: np.zeros(PANEL, np.uint8) for name in DISPLAYS})

    def _draw(self):
        faults, seed, names = self.faults, self.seed, list(SIZES)
        pairs = ("offset", "steer", "drift", "decentre", "tilt", "camera_shift")
        positive = ("glass", "loss", "black", "room")
        own = names[: names.index("decentre")]
        truth = {name: size for name, size in draw_setup(faults, seed).items() if name not in own}
        truth |= draw(faults, seed, names[len(own) : names.index("curvature")], pairs, positive)
        truth["falling"] = bool(dice_for(seed, "falling").random() < faults["falling"])
        # The SLMs are of one make, so their molecules lie along the same axis.
        order = dice_for(seed, "crosstalk").permutation(2)
        for name in DISPLAYS[1:]:
            widths = faults["crosstalk"] * np.array([1, dice_for(seed, name).uniform(0.55, 0.8)])
            truth[name] = draw(faults, seed, own, pairs, positive, name)
            truth[name]["blur"] = widths[order].tolist()
        return truth

    def show(self, panels):
        """Show images of whole panels, by display. A display that is not named keeps its image."""
        for name, image in panels.items():
            if name not in DISPLAYS or np.shape(image) != PANEL:
                raise ValueError(f"No display {name!r} has the shape {np.shape(image)}.")
            if image.dtype != np.uint8:
                raise ValueError(f"The display {name!r} takes uint8 greys, not {image.dtype}.")
            if not np.array_equal(image, self._shown.get(name)):
                self._shown[name], index = image.copy(), DISPLAYS.index(name)
                self._panels[index].show(image)
                del self._fields[index + 1 :]

    def intensity(self):
        """Give the light on each of the camera's pixels in W/m²."""
        if self.truth["flicker"]:
            del self._fields[2:]
        for index in range(len(self._fields) - 1, len(DISPLAYS)):
            leaving = self._panels[index].modulate(self._fields[index])
            self._fields.append(self._gaps[index].cross(leaving))
        light = self._fields[-1].real ** 2 + self._fields[-1].imag ** 2
        return (self._onto_sensor @ light.ravel()).reshape(SENSOR).clip(0)

    def snap(self, exposure):
        """Give one frame of raw counts, for an exposure in seconds."""
        if self.faults["drift"] and self.frames % 50 == 0:
            for gap in self._gaps:
                gap.age(self.frames / 1000)
            del self._fields[1:]
        self.frames += 1
        return self._sensor.read(self.intensity() * next(self._power), exposure)


def check():
    """Compare the optics with closed forms, and print each pair of figures."""
    y, x = mesh(PANEL, PITCH)
    down, right = mesh(SENSOR, PIXEL)
    clean, bright = {"contrast": 0, "noise": 0, "bits": 16}, POWER / SIDE**2

    def greys(turns):
        return (np.rint(np.broadcast_to(turns, PANEL) * 256) % 256).astype(np.uint8)

    def lit(amplitude, faults=None, seed=0):
        table = Table(clean | (faults or {}), seed)
        table.show({"input": np.rint(255 * amplitude).astype(np.uint8)})
        return table

    def slit(place, width, length):
        """Give the Fresnel integral behind a slit, in units of the incident amplitude."""
        edges = [(side * width / 2 - place) * (2 / WAVELENGTH / length) ** 0.5 for side in (-1, 1)]
        sine, cosine = np.subtract(special.fresnel(edges[1]), special.fresnel(edges[0]))
        return (cosine + 1j * sine) / 2**0.5

    table = lit(np.maximum(abs(y), abs(x)) < SIDE / 2)
    expected = bright * abs(slit(down, SIDE, 4 * GAP) * slit(right, SIDE, 4 * GAP)) ** 2
    error = np.linalg.norm(table.intensity() - expected) / np.linalg.norm(expected)
    # The panels' edges cut off some of the square's diffracted light, which the closed form keeps.
    compare("The rms error of a square's Fresnel pattern", error, 0, 0.03)
    electrons = expected.sum() * PIXEL**2 * 40e-6 * QUANTUM_EFFICIENCY / PHOTON
    counted = table.snap(1e-6).sum() / 65535 * FULL_WELL
    compare("Its electrons in the shortest exposure", counted, electrons, 0.005 * electrons)

    # A Gaussian beam misses the panels' edges, so its closed forms hold through all the gaps.
    waist = 130e-6
    beam, reach = np.exp(-(y**2 + x**2) / waist**2), np.pi * waist**2 / WAVELENGTH
    power, lens = bright * np.pi * waist**2 / 2, greys(-(y**2 + x**2) / (4 * WAVELENGTH * GAP))
    table = lit(beam)
    table.show({"layer 2": lens})
    focus = 1 / (1 / (2 * GAP - 1j * reach) - 1 / (2 * GAP)) + 2 * GAP
    area = WAVELENGTH * abs(focus) ** 2 / abs(focus.imag) / 2
    light = table.intensity()
    found = light.sum() ** 2 / (light**2).sum() * PIXEL**2 / 2
    compare("A Fresnel lens's focal area in µm²", found * 1e12, area * 1e12, 0.02e12 * area)

    for falling, sign in ((0, 1), (1, -1)):
        table = lit(beam, {"falling": falling})
        table.show({"layer 3": greys(x / (8 * PITCH))})
        light, moved = table.intensity(), sign * WAVELENGTH * GAP / (8 * PITCH) * 1e6
        what = f"A blaze's deflection in µm, with {'falling' if falling else 'rising'} phase"
        compare(what, centroid(light**2, right) * 1e6, moved, 0.5)

    # The first order of a grating of two pixels lands on the sensor if the beam starts far aside.
    aside = np.exp(-(y**2 + (x + 280e-6) ** 2) / waist**2)
    for width in (0, 0.3):
        table = lit(aside, {"crosstalk": width})
        table.show({"layer 3": greys(np.arange(PANEL[1]) % 2 / 2)})
        place, length = centres(1000, 1e-3), table.truth["layer 3"]["blur"][1] / 2**0.5
        phase = np.pi / 2 * (1 - (width and np.cosh(place / length) / np.cosh(0.5 / length)))
        share = np.mean(np.sin(phase) * np.cos(np.pi * place)) ** 2
        # Half of that order lies beyond the place to which the beam's middle is thrown.
        near = np.clip((WAVELENGTH * GAP / (2 * PITCH) - 280e-6 - right) / PIXEL + 0.5, 0, 1)
        found = 2 * (table.intensity() * near * (right > 50e-6)).sum() * PIXEL**2 / power
        # The liquid crystal's cells make steps of a smooth phase, which costs up to 5% here.
        within = share * (0.05 if width else 0.01)
        compare(f"The finest grating's order, with crosstalk {width}", found, share, within)

    # A lens focuses on its own axis, and a rolled blaze throws that focus along the SLM's rows.
    table = lit(beam, {"offset": 12, "roll": 2, "gap": 1.5, "drift": 2, "camera_shift": 0.05}, 1)
    table.show({"layer 3": greys(x / (8 * PITCH) - (y**2 + x**2) / (2 * WAVELENGTH * GAP))})
    table.frames, layer = 1000, table.truth["layer 3"]
    table.snap(0)
    light, roll = table.intensity() ** 2, math.radians(layer["roll"])
    thrown = WAVELENGTH * GAP / (8 * PITCH) * np.array([-math.sin(roll), math.cos(roll)])
    places = np.add(layer["offset"], layer["drift"]) * PITCH + thrown
    places = places * 1e6 - np.array(table.truth["camera_shift"]) * 1e3
    for word, axis, place in zip(("down", "right"), (down, right), places, strict=True):
        compare(f"A misplaced SLM's focus, in µm {word}", centroid(light, axis) * 1e6, place, 0.3)


if __name__ == "__main__":
    check()
