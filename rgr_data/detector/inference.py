"""Run a detector over image files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from rgr_data.datasets.dataset import Image
from rgr_data.detector.loading import prefetched, read_pixels
from rgr_data.detector.model import Detector

# A CPU is fastest while activations fit its cache; a GPU needs more work at once.
PIXELS_PER_BATCH = {"cpu": 200_000, "cuda": 8_000_000}


def detect_files(detector: Detector, images: Sequence[Image]) -> Iterator[tuple[Image, NDArray[np.float32]]]:
    """Each image, in any order, with rows of left, top, right, bottom, score and class position.

    A batch holds one padded size, so an image's boxes do not depend on the images beside it.
    """
    by_size = defaultdict(list)
    for image in images:
        by_size[detector.architecture.padded(image.height, image.width)].append(image)
    batches = []
    for (height, width), group in by_size.items():
        count = max(1, PIXELS_PER_BATCH[detector.device.type] // (height * width))
        batches += [group[start : start + count] for start in range(0, len(group), count)]
    for batch, pixels in zip(
        batches, prefetched(lambda image: read_pixels(image.path), batches), strict=True
    ):
        for image, found in zip(batch, detector.detect(pixels), strict=True):
            yield image, torch.column_stack([found.boxes, found.scores, found.labels - 1]).numpy()
