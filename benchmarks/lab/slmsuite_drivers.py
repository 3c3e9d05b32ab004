"""Subclasses of slmsuite's own base classes, behind which a simulated table stands."""

import numpy as np
from slmsuite.hardware.cameras.camera import Camera
from slmsuite.hardware.slms.slm import SLM


class TableSlm(SLM):
    def __init__(self, parts, table, name):
        self.table = table
        optics = {"pitch_um": parts.PITCH * 1e6, "wav_um": parts.WAVELENGTH * 1e6}
        super().__init__(parts.PANEL[::-1], name=name, **optics)

    def _set_phase_hw(self, display):
        self.table.show({self.name: np.array(display)})

    def close(self):
        pass


class TableCamera(Camera):
    """It does not state the range of its exposure, and the table clamps that silently."""

    def __init__(self, parts, table):
        self.table, self.seconds = table, 1e-3
        sensor = {"bitdepth": int(table.faults["bits"]), "pitch_um": (parts.PIXEL * 1e6,) * 2}
        super().__init__(table.shape[::-1], **sensor)

    def _get_exposure_hw(self):
        return self.seconds

    def _set_exposure_hw(self, exposure_s):
        self.seconds = exposure_s

    def _get_image_hw(self, timeout_s):
        return self.table.snap(self.seconds)

    def flush(self, timeout_s=1):
        """Take no frames, since this camera has no buffer."""

    def close(self):
        pass
