"""An image of a dataset as the detector trains on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from rgr_data import Dataset, Target, is_ignored, read_pixels
from rgr_train.training.batches import Pick


class Example(NamedTuple):
    pixels: Tensor
    target: Target
    synthetic: bool


def load_example(data: Dataset, pick: Pick) -> Example:
    image, boxes = data.images[pick.image], data.boxes_of(pick.image)
    boxes = boxes[~is_ignored(boxes)]
    corners = boxes["xyxy"].astype("float32")
    if pick.flip:
        corners[:, [0, 2]] = image.width - corners[:, [2, 0]]
    # A sliver can lose its width in fp32, and its regression target would be infinite.
    sound = (corners[:, 2:] > corners[:, :2]).all(axis=1)
    target = Target(torch.from_numpy(corners[sound]), torch.from_numpy(boxes["label"][sound] + 1).long())
    return Example(read_pixels(image.path, pick.flip), target, image.origin is not None)
