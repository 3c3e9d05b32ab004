"""An optical table with two DMDs and a caesium cell, simulated without any of fourf's code.

An 894.6 nm beam meets a DLP6500, a 250 mm lens, a second DLP6500 in the Fourier plane, a second
lens, a relay that turns the image upright again, a caesium cell, a grey filter and a CS165MU.
The model comes from Fourier optics and data sheets, so that it can check a calibration from
outside. `python benchmarks/lab/dmd_table.py` compares it with closed forms.

Pairs are (down, right), as seen from the laser. The light is scalar and paraxial, and repeats
every 2,000 mirrors. The cell absorbs in the image plane, so light does not diffract inside it.
"""

import math

import numpy as np
from scipy import fft, special
from table_faults import dice_for, draw, draw_setup, faults_at, laser_power
from table_optics import Sensor, apply, averager, centres, centroid, compare, rotation, turn

WAVELENGTH, FOCAL_LENGTH, RELAY = 894.59296e-9, 0.25, 0.45635
MIRROR, PANEL, FILL, MIRROR_TILT = 7.56e-6, (1080, 1920), 0.92, math.radians(12)
PIXEL, SENSOR, FULL_WELL, READ_NOISE = 3.45e-6, (1080, 1440), 11000, 4
QUANTUM_EFFICIENCY, DENSITY = 0.15, 1.0
DEPTH, SATURATION = 1.38, 24.95  # The latter is in W/m², and gives 62.31 counts in 134 µs.
POWER, SIDE = 0.01, 1024 * MIRROR  # The design spreads its power evenly over a square of this side.
PHOTON = 6.62607015e-34 * 299792458 / WAVELENGTH
PERIOD = 2000  # The simulated window has this many mirrors along each side.
WINDOW = PERIOD * MIRROR
DISPLAYS = ("input", "binary-filter")

# The mirrors are a blazed grating along their diagonal, whose brightest order misses the blaze.
BLAZE = math.sin(2 * MIRROR_TILT) * MIRROR / math.sqrt(2) / WAVELENGTH
MISS = round(BLAZE) - BLAZE

SIZES = {
    # Each of these is drawn between half of its size and all of it, with any sign or direction.
    "offset": (0, 4, 20),  # The Fourier DMD's middle is this many mirrors from the axis.
    "roll": (0, 0.2, 1),  # The Fourier DMD is rolled by this many degrees.
    "focal": (0, 0.005, 0.02),  # The focal length is wrong by this share.
    "focus": (0, 0.5, 2),  # The Fourier DMD is this many millimetres from the focus.
    "squeeze": (0, 0, 0.004),  # Oblique light shortens its diagonal, by 0.086 at 24 degrees.
    "stretch": (0, 0.01, 0.06),  # Oblique light leaving it stretches the image's diagonal.
    "decentre": (0, 0.2, 0.7),  # The beam is this many millimetres from the input's middle.
    "tilt": (0, 0.03, 0.1),  # The beam is tilted by this many milliradians.
    "leak_phase": (0, 0.5, 3.14),  # The light of off mirrors has this phase, in radians.
    "depth": (0, 0.1, 0.35),  # This is the logarithm of the cell's depth over the design's.
    "saturation": (0, 0.2, 0.7),  # This is the same for its saturation intensity.
    "camera_roll": (0, 0.4, 1.5),  # The camera is rolled by this many degrees.
    "camera_shift": (0, 0.04, 0.12),  # It is this many millimetres from the axis.
    "camera_scale": (0, 0.01, 0.03),  # The magnification is wrong by this share.
    "camera_focus": (0, 0.1, 0.4),  # The camera is this many millimetres from the image.
    "distortion": (0, 0.001, 0.004),  # The middle of the image's edge moves out by this share.
    "black": (0, 0.008, 0.025),  # The black level is this share of the full scale.
    "nonlinearity": (0, 0.01, 0.03),  # The gain has changed by this share at the full well.
    "room": (0, 0.2, 1),  # The room's light fills the well this many times in a second.
    "ghost": (0, 0.002, 0.008),  # A window throws this share of the image 0.2 mm aside.
    "image_drift": (0, 0.5, 2),  # The image moves this many micrometres in 1,000 frames.
    "beam_drift": (0, 0.1, 0.4),  # The spectrum moves this many mirrors in 1,000 frames.
    "depth_drift": (0, 0.005, 0.02),  # The cell's depth changes by this share in 1,000 frames.
    # Each of these has exactly its size, though its shape or its course is drawn.
    "curvature": (0, 0.5, 3),  # Each DMD adds these waves, from peak to valley of the square.
    "waist": (0, 8, 4.5),  # This is the 1/e² radius in millimetres, or 0 for an even beam.
    "aperture": (0, 6.5, 5),  # This is an iris's radius in millimetres, or 0 for no iris.
    "spill": (0, 1, 1),  # With 0, no light falls outside the input's square.
    "blaze": (0, 1, 1),  # With 1, a mirror's own diffraction is lopsided, as it is off the blaze.
    "contrast": (1000, 800, 400),  # This is on over off in intensity, or 0 for no leak.
    "light_range": (1, 2, 30),  # The light is drawn log-uniformly within this factor.
    "light": (0, 0, 0),  # If it is not 0, this is the beam's peak intensity over the design's.
    "thick": (0, 0, 0),  # With 1, the light weakens along the cell and saturates it less.
    "turns": (1, 4, 8),  # The camera lies in one of this many ways, of which 4 are flips.
    "noise": (1, 1, 1),  # This multiplies the shot noise and the read noise.
    "hot": (0, 2e-5, 2e-4),  # This share of the pixels that are read is hot.
    "gain": (0, 0.005, 0.015),  # The pixels' gains differ by this share, as a standard deviation.
    "fringes": (0, 0.02, 0.06),  # The sensor's glass makes fringes of this visibility.
    "dust": (0, 2, 8),  # This many specks of dust throw shadows on the sensor.
    "wander": (0, 0.005, 0.02),  # The power wanders by this share, over some 200 frames.
    "flicker": (0, 0.001, 0.004),  # The power jumps by this share from frame to frame.
    "shortest": (4e-6, 4e-6, 4e-6),  # A shorter exposure is silently made this many seconds.
    "longest": (1, 1, 1),  # A longer exposure is silently made this many seconds.
    "binning": (4, 4, 4),  # The camera sums squares of this side, so 1 reads the full sensor.
    "bits": (8, 8, 8),  # The camera is read with this many bits.
}


def along_diagonal(share):
    """Give the matrix that lengthens the diagonal along which the mirrors tilt."""
    return np.eye(2) + share / 2


def warped(dice, waves):
    """Draw a DMD's wavefront, which is an astigmatic bowl with ripples, as a function of place."""
    bowl = dice.choice([-1, 1]) * dice.uniform(0.4, 1, 2)
    saddle = dice.uniform(-0.3, 0.3)
    ripples = dice.uniform([-0.1, -3.5, -3.5, 0], [0.1, 3.5, 3.5, 2 * np.pi], (6, 4))

    def shape(y, x):
        y, x = 2 * y / SIDE, 2 * x / SIDE
        rough = sum(size * np.cos(p * y + q * x + start) for size, p, q, start in ripples)
        return bowl[0] * y**2 + bowl[1] * x**2 + saddle * y * x + rough

    # The mean slope is taken off, since the mount's screws would take it off.
    y, x = np.meshgrid(*[np.linspace(-SIDE / 2, SIDE / 2, 33)] * 2, indexing="ij")
    slopes = [(shape(y, x) * axis).sum() / (axis**2).sum() for axis in (y, x)]
    scale = waves / np.ptp(shape(y, x) - slopes[0] * y - slopes[1] * x)
    return lambda y, x: scale * (shape(y, x) - slopes[0] * y - slopes[1] * x)


class Table:
    """The table, which shows whole panels and gives raw counts.

    `faults` holds the sizes, `truth` what was drawn from them, and `frames` the frames taken.
    """

    def __init__(self, faults=None, seed=0):
        self.faults, self.seed, self.frames = faults_at(SIZES, "none", faults), seed, 0
        if self.faults["binning"] not in (1, 2, 4):
            raise ValueError("The binning must be 1, 2 or 4.")
        self.binning = int(self.faults["binning"])
        self.shape = (SENSOR[0] // self.binning, SENSOR[1] // self.binning)
        self.truth = self._draw()
        contrast = self.faults["contrast"]
        self._leak = np.complex64(
            contrast and np.exp(1j * self.truth["leak_phase"]) / contrast**0.5
        )
        self._warps = [warped(dice_for(seed, name), self.faults["curvature"]) for name in DISPLAYS]
        self._power = laser_power(seed, self.faults["wander"], self.faults["flicker"])
        self._build_sensor()
        self._build_beam()
        self._build_fourier_plane()
        self._build_image_plane()
        self._grains, self._drifted, self._age = {}, {}, 0
        self.show({name: np.zeros(PANEL, np.uint8) for name in DISPLAYS})

    def _draw(self):
        pairs = ("offset", "decentre", "tilt", "camera_shift", "image_drift", "beam_drift")
        positive = ("squeeze", "stretch", "black", "room", "ghost")
        names = list(SIZES)[: list(SIZES).index("curvature")]
        truth = draw_setup(self.faults, self.seed)
        truth |= draw(self.faults, self.seed, names, pairs, positive)
        truth["optical_depth"] = DEPTH * math.exp(truth["depth"])
        truth["saturation_intensity"] = SATURATION * math.exp(truth["saturation"])
        return truth

    def _envelope(self, frequency):
        """Give one mirror's diffracted amplitude along one axis, over that in the order used."""
        miss = MISS * self.faults["blaze"]
        return np.sinc(FILL**0.5 * (miss + frequency * MIRROR)) / np.sinc(FILL**0.5 * miss)

    def _build_beam(self):
        truth, axis = self.truth, centres(PERIOD // 4, 4 * MIRROR)
        y, x = axis[:, None], axis[None, :]
        radius = np.hypot(y * 1e3 - truth["decentre"][0], x * 1e3 - truth["decentre"][1])
        beam = np.exp(-((radius / (truth["waist"] or np.inf)) ** 2))
        if truth["aperture"]:
            # The iris stands 100 mm before the DMD, so that its edge throws rings.
            beam = beam * ((truth["aperture"] - radius) / (4e3 * MIRROR) + 0.5).clip(0, 1)
            spread = turn(-WAVELENGTH * 0.1 / 2 * fft.fftfreq(len(axis), 4 * MIRROR) ** 2)
            beam = fft.ifft2(fft.fft2(beam) * np.outer(spread, spread))
        if not truth["spill"]:
            beam = beam * (np.maximum(abs(y), abs(x)) < SIDE / 2)
        top, left = ((PERIOD - count) // 8 for count in PANEL)
        self._beam = beam[top:-top, left:-left] * math.sqrt(truth["light"] * POWER) / SIDE

    def _build_fourier_plane(self):
        truth = self.truth
        self._reach = WAVELENGTH * FOCAL_LENGTH * (1 + truth["focal"])
        step, offset = self._reach / WINDOW / MIRROR, np.array(truth["offset"])
        onto = along_diagonal(1 / (1 - truth["squeeze"]) - 1) @ rotation(-truth["roll"])
        half = abs(np.linalg.inv(onto)) @ PANEL / 2
        # The spectrum is computed wherever the panel is, however far that is from the axis.
        self._orders = [
            np.arange(math.floor((middle - most) / step), math.ceil((middle + most) / step) + 1)
            for middle, most in zip(offset, half, strict=True)
        ]
        down, right = self._orders[0][:, None], self._orders[1][None, :]
        y, x = apply(onto, down * step - offset[0], right * step - offset[1])
        self._coverage = averager(y + PANEL[0] / 2, x + PANEL[1] / 2, (step, step), PANEL)
        self._on_panel = self._coverage.sum(axis=1).reshape(y.shape)
        defocus = truth["camera_focus"] * 1e-3 * WAVELENGTH / 2 / (RELAY * WINDOW) ** 2
        self._pupil = turn(self._warps[1](y * MIRROR, x * MIRROR) - defocus * (down**2 + right**2))

    def _build_image_plane(self):
        truth, pitch = self.truth, PIXEL * self.binning
        y, x = self._sensor.places()
        y, x = y + truth["camera_shift"][0] * 1e-3, x + truth["camera_shift"][1] * 1e-3
        scale = RELAY * (1 + truth["camera_scale"])
        back = np.linalg.inv(along_diagonal(truth["stretch"]) / (1 + truth["stretch"]) ** 0.5)
        y, x = apply(back / scale, y, x)
        bulge = 1 - truth["distortion"] * (y**2 + x**2) / (SIDE / 2) ** 2
        places = (y * bulge, x * bulge)
        inside = np.count_nonzero(np.maximum(abs(places[0]), abs(places[1])) < SIDE / 2)
        truth["on_sensor"] = min(1.0, float(inside * (pitch / scale / SIDE) ** 2))

        # The image is sampled at every second mirror or finer, and only where the camera is.
        self._lengths = [fft.next_fast_len(max(1000, len(each)), True) for each in self._orders]
        axes, cells, widths, self._starts = [], [], [], []
        for place, length in zip(places, self._lengths, strict=True):
            step = WINDOW / length
            start = place.min() - 2 * step
            axes.append(start + step * np.arange(min(length, int(np.ptp(place) / step) + 5)))
            cells.append((place - start) / step + 0.5)
            widths.append(max(1, pitch / scale / step))
            self._starts.append(start)
        self._crop = (len(axes[0]), len(axes[1]))
        self._onto_sensor = averager(*cells, widths, self._crop)
        efficiency = FILL**2 * np.sinc(FILL**0.5 * MISS) ** 4
        # The second DMD's mirrors diffract too, and so they shade the image.
        shade = np.outer(*(self._envelope(-axis / self._reach) ** 2 for axis in axes))
        self._shade = (shade * efficiency**2 / scale**2).astype(np.float32)

    def _build_sensor(self):
        pitch, well = PIXEL * self.binning, FULL_WELL * self.binning**2
        response = 10**-DENSITY * PIXEL**2 * QUANTUM_EFFICIENCY / PHOTON / FULL_WELL
        self._sensor = Sensor(
            self.truth, self.seed, self.shape, pitch, response, well, READ_NOISE * self.binning
        )
        angle = dice_for(self.seed, "ghost's direction").uniform(0, 2 * np.pi)
        self._ghost = [round(0.2e-3 / pitch * part) for part in (math.sin(angle), math.cos(angle))]

    def _factors(self, grain):
        """Give the beam on squares of `grain` mirrors, and the factor for their spectrum."""
        truth, axes = self.truth, [centres(count // grain, grain * MIRROR) for count in PANEL]
        if grain not in self._grains:
            y, x = axes[0][:, None], axes[1][None, :]
            waves = self._warps[0](y, x) + (truth["tilt"][0] * y + truth["tilt"][1] * x) / (
                1e3 * WAVELENGTH
            )
            waves -= truth["focus"] * 1e-3 * WAVELENGTH * (y**2 + x**2) / (2 * self._reach**2)
            beam = self._beam.repeat(4 // grain, 0).repeat(4 // grain, 1) * turn(waves)
            self._grains[grain] = beam.astype(np.complex64)
        if grain not in self._drifted:
            tilts, factors = [], []
            for i, axis in enumerate(axes):
                frequency = self._orders[i] / WINDOW
                tilts.append(turn(axis * self._age * truth["beam_drift"][i] * MIRROR / self._reach))
                moved = (
                    self._starts[i] - axis[0] - self._age * truth["image_drift"][i] / 1e6 / RELAY
                )
                square = np.sinc(frequency * grain * MIRROR) / np.sinc(frequency * MIRROR)
                weight = square * self._envelope(frequency) * grain / PERIOD
                factors.append((weight * turn(frequency * moved)).astype(np.complex64))
            beam = self._grains[grain] * np.outer(*tilts)
            self._drifted[grain] = beam, self._pupil * np.outer(*factors)
        return self._drifted[grain]

    def show(self, panels):
        """Show images of whole panels, by display. A display that is not named keeps its image."""
        for name, image in panels.items():
            if name not in DISPLAYS or np.shape(image) != PANEL:
                raise ValueError(f"No display {name!r} has the shape {np.shape(image)}.")
            on = image if image.dtype == bool else image > 127
            if name == "input":
                # The picture is sampled on the largest squares that hold it exactly.
                self._grain = 1
                while self._grain < 4 and (on[::2] == on[1::2]).all():
                    if not (on[::2, ::2] == on[::2, 1::2]).all():
                        break
                    on, self._grain = on[::2, ::2], 2 * self._grain
                self._picture = np.where(on, np.complex64(1), self._leak)
            else:
                lit = self._coverage @ on.astype(np.float32).ravel()
                self._mask = lit.reshape(self._on_panel.shape) * (1 - self._leak)
                self._mask += self._on_panel * self._leak
            self._intensity = None

    def intensity(self):
        """Give the light before the cell in W/m², on the simulation's own samples."""
        if self._intensity is None:
            beam, factor = self._factors(self._grain)
            field = self._picture * beam
            for axis in (1, 0):
                field = fft.fft(field, PERIOD // self._grain, axis, overwrite_x=True)
            field = field.take(self._orders[1] % len(field), 1).take(
                self._orders[0], 0, mode="wrap"
            )
            field *= factor
            field *= self._mask
            # The second lens and the relay each invert, so together they undo the first transform.
            field = fft.ifft(field, self._lengths[0], 0, "forward")[: self._crop[0]]
            field = fft.ifft(field, self._lengths[1], 1, "forward")[:, : self._crop[1]]
            self._intensity = (field.real**2 + field.imag**2) * self._shade
        return self._intensity

    def _through_cell(self, light):
        depth = self.truth["optical_depth"] * math.exp(self._age * self.truth["depth_drift"])
        drive = light / self.truth["saturation_intensity"]
        if not self.truth["thick"]:
            return light * np.exp(-depth / (1 + drive))
        # Along a thick cell, ln(s) + s falls by the depth, where s is the saturation parameter.
        drives = np.exp(np.arange(4096) / 256 - 8)
        passed = special.wrightomega(np.log(drives) + drives - depth) / drives
        places = (np.log(drive + 1e-9) * 256 + 2048.5).clip(0, 4095).astype(np.int32)
        return light * passed.astype(np.float32)[places]

    def snap(self, exposure):
        """Give one frame of raw counts, for an exposure in seconds."""
        truth = self.truth
        if self.frames % 50 == 0:
            self._age, self._drifted, self._intensity = self.frames / 1000, {}, None
        self.frames += 1
        light = self._through_cell(self.intensity() * next(self._power))
        light = (self._onto_sensor @ light.ravel()).reshape(self.shape)
        if truth["ghost"]:
            light += truth["ghost"] * np.roll(light, self._ghost, (0, 1))
        return self._sensor.read(light, exposure)


def check():
    """Compare the optics with closed forms, and print each pair of figures."""
    y, x = centres(PANEL[0], 1)[:, None], centres(PANEL[1], 1)[None, :]
    everything = np.ones(PANEL, bool)
    clean = {"contrast": 0, "noise": 0, "bits": 16}
    table = Table(clean)
    table.show({"input": (abs(y + 200) < 100) & (abs(x - 300) < 100), "binary-filter": everything})
    frame, bright = table.snap(1e-4) / 65535, POWER / SIDE**2 * 0.2570**2 / RELAY**2
    # One mirror of the second DMD sends a little less light to a place so far from the axis.
    angles = np.array([200, 300]) * MIRROR / FOCAL_LENGTH
    bright *= np.prod(np.sinc(FILL**0.5 * MIRROR * angles / WAVELENGTH)) ** 2
    down, right = (centres(count, 4 * PIXEL / RELAY / MIRROR) for count in table.shape)
    lit = frame > frame.max() / 2  # The mirrors' shading would pull a centroid toward the axis.
    compare("A square's image, in mirrors down", centroid(lit, down[:, None]), -200, 0.5)
    compare("The same, in mirrors right", centroid(lit, right), 300, 0.5)
    area = math.prod(RELAY * WINDOW / length for length in table._lengths)
    power = table.intensity().sum() * area / (bright * (200 * MIRROR * RELAY) ** 2)
    compare("The share of its power that arrives", power, 1, 0.015)
    electrons = bright * math.exp(-DEPTH / (1 + bright / SATURATION)) * 0.015e-4 * PIXEL**2 / PHOTON
    compare("Its electrons", frame[75:95, 245:265].mean() * FULL_WELL, electrons, 0.01 * electrons)

    # A slit is scanned over a grating's first order, with each grain and with a distant panel.
    for period, offset in ((32, 0), (36, 0), (30, 0), (32, 400)):
        table = Table(clean | {"offset": offset})
        table.show({"input": everything & (np.arange(PANEL[1]) % period < period // 2)})
        expected = WAVELENGTH * FOCAL_LENGTH / (period * MIRROR**2) - table.truth["offset"][1]
        places, powers = round(expected) + np.arange(-14, 15), []
        for place in places:
            table.show({"binary-filter": everything & (abs(x - place) < 4)})
            powers.append(table.intensity().sum())
        found = centroid(np.array(powers), places)
        compare(f"The first order of {period} mirrors, in mirrors", found, expected, 0.25)
    passed = Table({"thick": 1})._through_cell(np.float32([SATURATION]))[0] / SATURATION
    compare("What a thick cell passes at saturation", passed, 0.440, 0.001)


if __name__ == "__main__":
    check()
