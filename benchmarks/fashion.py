"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's package dataset-fashion-mnist."""

import gzip
import os
from pathlib import Path

import numpy as np

_FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def has_fashion():
    return (_FOLDER / "train-images-idx3-ubyte.gz").exists()


def _read(name, header):
    if not (path := _FOLDER / name).exists():
        raise FileNotFoundError(f"{path}: install dataset-fashion-mnist, or set FASHION_MNIST.")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def load_fashion():
    """The training images and labels, then the test ones. A pixel is a float32 from 0 to 1."""
    arrays = []
    for part in ("train", "t10k"):
        images = _read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
        arrays += [images, _read(f"{part}-labels-idx1-ubyte.gz", 8).astype(np.int64)]
    return arrays
