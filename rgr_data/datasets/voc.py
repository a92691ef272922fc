"""Read PASCAL VOC folders."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
from lxml import etree
from lxml.etree import _Element as Element

from rgr_data.datasets.boxes import Floats, make_boxes
from rgr_data.datasets.classes import class_key, class_positions
from rgr_data.datasets.cleaning import Draft
from rgr_data.datasets.dataset import Dataset, Image
from rgr_data.datasets.findings import ROTATED, Findings, Repair
from rgr_data.datasets.images import IMAGE_SUFFIXES, list_files
from rgr_data.errors import InputError, first_line, listing
from rgr_data.limits import read_limited
from rgr_data.text import read_text

PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True)
FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


@dataclass(frozen=True)
class _Object:
    image: int
    number: int
    name: str
    corners: list[float]
    difficult: bool


def read_voc(annotations: Path, pictures: Path, image_list: Path | None) -> Draft:
    """The images in `image_list`, or all that have an XML file."""
    files = {name[: -len(".xml")]: name for name in list_files(annotations, (".xml",))}
    findings, finder = Findings(), _Pictures(pictures)
    images: list[Image] = []
    objects: list[_Object] = []
    for stem in _listed(image_list, files, findings) if image_list else files:
        with findings.noting():
            image, own = _read_file(annotations / files[stem], stem, len(images), finder, findings)
            images.append(image)
            objects += own
    if not image_list:
        left = finder.names - {image.name for image in images}
        _note_unlabelled(sorted(n for n in left if n.rpartition(".")[0] not in files), annotations, findings)
    classes = _classes(objects, findings)
    root_folder = Path(os.path.commonpath([annotations, pictures]) or ".")
    boxes = make_boxes(
        _edges(np.array([o.corners for o in objects]).reshape(-1, 4)),
        image=[o.image for o in objects],
        label=class_positions((o.name for o in objects), classes),
        difficult=[o.difficult for o in objects],
        area=0,
    )
    return Draft(
        Dataset(
            classes,
            images,
            boxes,
            f"{root_folder} ({image_list.stem})" if image_list else str(root_folder),
            partial(_category_ids, annotations),
        ),
        lambda row: (
            f"object {objects[row].number} of {annotations / files[str(images[objects[row].image].id)]}"
        ),
        findings,
    )


def _read_file(
    file: Path, stem: str, position: int, finder: "_Pictures", findings: Findings
) -> tuple[Image, list[_Object]]:
    root, objects = _parse(file), []
    # Only direct children are objects: <part> boxes lie inside them.
    for number, node in enumerate(root.findall("object"), 1):
        with findings.noting():
            objects.append(_object(node, position, number, file))
    width, height = (round(_number(root, f"size/{side}", file, absent=0)) for side in ("width", "height"))
    return Image(
        stem, finder.folder, finder.find(stem, root.findtext("filename"), file), width, height
    ), objects


def _note_unlabelled(names: list[str], annotations: Path, findings: Findings) -> None:
    if names:
        reason = f"Left out for having no XML file in {annotations}: "
        findings.repairs.append(
            Repair(f"{reason}{listing(names, 3)}.", [f"{reason}{name}." for name in names])
        )


def _category_ids(annotations: Path) -> dict[int | str, str]:
    """VOC has no ids. Ours count the classes of all splits alphabetically, so they are the same in each."""
    roots = (_parse(annotations / name) for name in list_files(annotations, (".xml",)))
    names = {
        class_key(node.text or ""): node.text or "" for root in roots for node in root.findall("object/name")
    }
    return {number: names[key].strip() for number, key in enumerate(sorted(names), 1)}


def _edges(corners: Floats) -> Floats:
    """VOC counts pixels from 1 and includes both ends, so the low edge lies one before its number.

    Equal corners are a stray click, not an object one pixel wide: they keep their lack of area.
    """
    first, second = corners[:, :2], corners[:, 2:]
    low = np.where((first >= 1) & (first < second), first - 1, first)
    return np.hstack([low, np.where((second >= 1) & (second < first), second - 1, second)])


def _classes(objects: list[_Object], findings: Findings) -> tuple[str, ...]:
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in sorted({o.name for o in objects}, reverse=True):
        spellings[class_key(name)].append(name)
    for names in spellings.values():
        if len(names) > 1:
            merger = f"The names {listing(map(repr, names))} are taken as one class, '{names[0]}'."
            findings.repairs.append(Repair(merger, [merger]))
    return tuple(spellings[key][0] for key in sorted(spellings))


def _listed(image_list: Path, files: dict[str, str], findings: Findings) -> list[str]:
    stems = []
    for number, line in enumerate(read_text(image_list).splitlines(), 1):
        if not (entry := line.strip().replace("\\", "/")):
            continue
        # A line is a stem, which may hold spaces. Some lists add a second column or a suffix.
        readings = (entry, entry.rsplit(maxsplit=1)[0], entry.rpartition(".")[0])
        if stem := next((reading for reading in readings if reading in files), None):
            stems.append(stem)
        else:
            findings.errors.append(f"Line {number} of {image_list} names '{entry}', which has no XML file.")
    return list(dict.fromkeys(stems))


def _parse(file: Path) -> Element:
    try:
        root = etree.fromstring(read_limited(file), PARSER)
    except etree.XMLSyntaxError as error:
        raise InputError(f"Cannot read {file} as XML: {first_line(error)}.") from error
    if next(root.iter(etree.Entity), None) is not None:
        raise InputError(f"{file} uses XML entities of its own, which are not expanded.")
    if root.tag != "annotation":
        raise InputError(f"{file} is not a VOC file: it starts with <{root.tag!s}>, not <annotation>.")
    return root


def _number(node: Element, tag: str, where: object, absent: float | None = None) -> float:
    text = (node.findtext(tag) or "").strip()
    if not text and absent is not None:
        return absent
    try:
        value = float(text)
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise InputError(f"{where} needs a number in <{tag}>, but has {text!r}.")
    return value


def _object(node: Element, image: int, number: int, file: Path) -> _Object:
    where = f"Object {number} of {file}"
    if not (name := (node.findtext("name") or "").strip()):
        raise InputError(f"{where} has no <name>.")
    flag = (node.findtext("difficult") or "").strip().lower()
    if flag not in FLAGS:
        raise InputError(f"{where} needs 0 or 1 in <difficult>, but has {flag!r}.")
    for attribute in node.findall("attributes/attribute"):
        if attribute.findtext("name") == "rotation" and _number(attribute, "value", where, absent=0) % 180:
            raise InputError(f"{where} {ROTATED}.")
    corners = [_number(node, f"bndbox/{tag}", where) for tag in ("xmin", "ymin", "xmax", "ymax")]
    return _Object(image, number, name, corners, FLAGS[flag])


class _Pictures:
    """Finds an XML file's image by the file's own name first, since <filename> is often stale."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = set(list_files(folder, IMAGE_SUFFIXES))
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self.names):
            self._by_stem[name.rpartition(".")[0]].append(name)

    def find(self, stem: str, declared: str | None, file: Path) -> str:
        parent, slash, _ = stem.rpartition("/")
        stated = parent + slash + PureWindowsPath((declared or "").strip()).name
        matches = self._by_stem.get(stem) or [name for name in (stem, stated) if name in self.names][:1]
        if stated in matches:
            return stated
        if len(matches) > 1:
            raise InputError(f"{file} could describe any of {listing(matches)}. Name one in <filename>.")
        if not matches:
            raise InputError(f"{file} has no image: there is no '{stem}.jpg' or the like in {self.folder}.")
        return matches[0]
