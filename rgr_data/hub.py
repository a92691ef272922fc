"""Files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub

from rgr_data.errors import InputError, first_line


def hub_file(repository: str, name: str, advice: str) -> Path:
    """A file of a hub repository. Once it is downloaded, the network is never asked again."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, name))
    except (OSError, ValueError) as error:
        raise InputError(
            f"'{repository}' is not on this disk, and the Hugging Face hub did not give its {name}. "
            f"{advice} ({first_line(error)})"
        ) from error
