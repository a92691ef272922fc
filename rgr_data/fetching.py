"""Download datasets and the generator ahead, for machines without a network."""

import logging
from functools import partial
from http.client import HTTPException
from pathlib import Path

from rgr_data.errors import InputError, first_line
from rgr_data.generation.model import ADVICE, find_lora, find_model
from rgr_data.hub import NetworkError, hub_error
from rgr_data.named import find_dataset, is_named, whole_copy
from rgr_data.settings import GeneratorSettings
from rgr_data.workdir.layout import Workdir
from rgr_data.workdir.step import Step

log = logging.getLogger(__name__)

COCO = "http://images.cocodataset.org"


def archives(name: str) -> dict[str, str]:
    """Each archive's address and MD5 sum."""
    from torchvision.datasets.voc import DATASET_YEAR_DICT

    if name == "voc2007":
        return {DATASET_YEAR_DICT[key]["url"]: DATASET_YEAR_DICT[key]["md5"] for key in ("2007", "2007-test")}
    return {
        f"{COCO}/annotations/annotations_trainval2017.zip": "f4bbac642086de4f52a3fdda2de5fa2c",
        f"{COCO}/zips/val2017.zip": "442b8da7639aecaf257c1dceb8ba8c80",
        f"{COCO}/zips/train2017.zip": "cced6f7f71b7629ddf16f17bbcfab6b2",
    }


def fetch_dataset(dataset: Path | str, root: Path) -> Path:
    """`find_dataset`, after a download into `root/<name>` if the dataset is named and absent."""
    if is_named(dataset) and not whole_copy(name := str(dataset), root):
        if (root / name).exists():
            raise InputError(f"{root / name} exists, but is not all of {name}. Move it away first.")
        Step(root / name, partial(_download, name, root), resumable=True, guarded=False).run()
    return find_dataset(dataset, root)


def _download(name: str, root: Path, folder: Path) -> None:
    from torchvision.datasets.utils import check_integrity, download_url, extract_archive

    downloaded = []
    for url, md5 in archives(name).items():
        if not check_integrity(archive := root / url.rpartition("/")[2], md5):
            downloaded.append(archive := folder / archive.name)
            log.info("Downloading %s.", url)
            try:
                download_url(url, folder, archive.name, md5)
            except (OSError, HTTPException, RuntimeError) as error:
                cause = "its checksum is wrong" if isinstance(error, RuntimeError) else first_line(error)
                raise InputError(
                    f"Cannot download {url}: {cause}. Try again, or put {archive.name} into {root}."
                ) from error
        log.info("Unpacking %s.", archive.name)
        extract_archive(archive, folder)
    for archive in downloaded:
        archive.unlink()


def fetch_generator(settings: GeneratorSettings, workdir: Workdir) -> dict[str, Path]:
    """Where the pipeline and any LoRA lie, by the names that the settings give them. Neither is loaded."""
    model = find_model(settings, workdir)
    found = {settings.model: Path(model.location)}
    if model.commit:
        from diffusers import DiffusionPipeline

        try:
            folder = DiffusionPipeline.download(model.location, revision=model.commit, variant=model.variant)
        except (OSError, ValueError, NetworkError) as error:
            raise hub_error(model.location, "weights", ADVICE, error) from error
        found[settings.model] = Path(folder)
    return found | ({settings.lora: find_lora(settings.lora)} if settings.lora else {})
