"""Named data sets and users' own images."""

from fourf.data.dataset import Dataset, Split
from fourf.data.images import read_image
from fourf.data.loading import DataSource, load_data
from fourf.data.named.sets import NAMES
from fourf.data.wanted import Wanted

__all__ = ["NAMES", "DataSource", "Dataset", "Split", "Wanted", "load_data", "read_image"]
