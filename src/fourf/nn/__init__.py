"""PyTorch modules: the encoder, the stages, the readouts, and the network that fuses them."""

from fourf.nn.encoder import Encoder
from fourf.nn.network import Measurement, Network
from fourf.nn.readouts.camera import CameraReadout
from fourf.nn.readouts.detectors import Detectors
from fourf.nn.readouts.image import ImageReadout
from fourf.nn.stage import Shot, Stage, StageSettings
from fourf.nn.stages.absorber import Absorber
from fourf.nn.stages.binary_filter import BinaryFilter
from fourf.nn.stages.caesium_cell import CaesiumCell
from fourf.nn.stages.camera_curve import CameraCurve
from fourf.nn.stages.convolution import Convolution
from fourf.nn.stages.edge_filters import EdgeFilters
from fourf.nn.stages.electronic_network import ElectronicNetwork
from fourf.nn.stages.filter import Filter
from fourf.nn.stages.free_space import FreeSpace
from fourf.nn.stages.iris import Iris
from fourf.nn.stages.layer import Layer
from fourf.nn.stages.lens import ThinLens
from fourf.nn.stages.measured_curve import MeasuredCurve
from fourf.nn.stages.nonlinearity import Nonlinearity
from fourf.nn.stages.photorefractive import Photorefractive
from fourf.nn.stages.relay import Relay
from fourf.nn.stages.relu import Relu
from fourf.nn.stages.sesam import Sesam
from fourf.nn.stages.shortcut import Shortcut
from fourf.nn.stages.threshold import Threshold

__all__ = [
    "Absorber",
    "BinaryFilter",
    "CaesiumCell",
    "CameraCurve",
    "CameraReadout",
    "Convolution",
    "Detectors",
    "EdgeFilters",
    "ElectronicNetwork",
    "Encoder",
    "Filter",
    "FreeSpace",
    "ImageReadout",
    "Iris",
    "Layer",
    "MeasuredCurve",
    "Measurement",
    "Network",
    "Nonlinearity",
    "Photorefractive",
    "Relay",
    "Relu",
    "Sesam",
    "Shortcut",
    "Shot",
    "Stage",
    "StageSettings",
    "ThinLens",
    "Threshold",
]
