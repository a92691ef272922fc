"""PASCAL VOC's average precision at an IoU of 0.5, as its development kit computes it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rgr_data import Boxes, Mask, iou, is_ignored

MIN_OVERLAP = 0.5
UNMATCHED = -1


@dataclass(frozen=True)
class Curve:
    """For detections from best to worst, whether each is right; and how many objects there are to find."""

    hits: Mask
    objects: int

    def eleven_point(self) -> float | None:
        """VOC 2007: the mean of the best precision at a recall of 0, 0.1, ... 1 or more."""
        if not self.objects:
            return None
        # Comparing integers makes a recall of exactly 3/10 reach the point 0.3.
        reached = np.searchsorted(10 * np.cumsum(self.hits), np.arange(11) * self.objects)
        return 100 * float(np.append(self._envelope(), 0)[reached].mean())

    def area(self) -> float | None:
        """VOC 2010 and later: the area under the same curve."""
        return 100 * float(self._envelope()[self.hits].sum() / self.objects) if self.objects else None

    def _envelope(self) -> NDArray[np.float64]:
        precision = np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]


@dataclass(frozen=True)
class Matching:
    """Detections from best to worst, each with the object that it overlaps most."""

    truth: Boxes
    label: NDArray[np.int32]
    matched: NDArray[np.intp]
    """A row of `truth`, or `UNMATCHED`."""
    first: Mask
    """Whether no better detection has that object."""

    @classmethod
    def of(cls, truth: Boxes, detections: Boxes, *, by_class: bool) -> Self:
        order = np.argsort(-detections["score"], kind="stable")
        matched = _best_overlaps(truth, detections, by_class)[order]
        first = np.zeros(len(matched), dtype=bool)
        first[np.unique(matched, return_index=True)[1]] = True
        return cls(truth, detections["label"][order], matched, first & (matched != UNMATCHED))

    def of_class(self, label: int) -> Curve:
        return self._curve(self.truth["label"] == label, self.label == label)

    def of_objects(self, labels: list[int]) -> Curve:
        """All detections against the objects of some classes. Those on other objects are passed over."""
        return self._curve(np.isin(self.truth["label"], labels), slice(None))

    def _curve(self, objects: Mask, detections: Mask | slice) -> Curve:
        counted = objects & ~is_ignored(self.truth)
        # The appended entry answers for UNMATCHED: a miss always counts.
        judged = np.append(counted, True)[self.matched[detections]]
        return Curve(self.first[detections][judged], int(counted.sum()))


def _best_overlaps(truth: Boxes, detections: Boxes, by_class: bool) -> NDArray[np.intp]:
    """For each detection, the object of its image (and class) with the largest IoU, if that is enough."""

    def group(boxes: Boxes) -> NDArray[np.int64]:
        return (boxes["image"].astype(np.int64) << 32) + (boxes["label"] if by_class else 0)

    order = np.argsort(group(truth), kind="stable")
    groups, wanted = group(truth)[order], group(detections)
    start, end = np.searchsorted(groups, wanted, "left"), np.searchsorted(groups, wanted, "right")
    best, matched = np.zeros(len(detections)), np.full(len(detections), UNMATCHED)
    # Round n tries every detection's n-th candidate, so memory never holds all pairs.
    rows = np.flatnonzero(start < end)
    while len(rows):
        candidates = order[start[rows]]
        overlap = iou(detections["xyxy"][rows], truth["xyxy"][candidates])
        better = overlap > best[rows]
        best[rows[better]], matched[rows[better]] = overlap[better], candidates[better]
        start[rows] += 1
        rows = rows[start[rows] < end[rows]]
    return np.where(best >= MIN_OVERLAP, matched, UNMATCHED)
