"""Files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from rgr_data.errors import InputError, first_line

# The first that fits. The hub does not tell a private repository from a missing one.
CAUSES = {
    errors.GatedRepoError: "is gated. Accept its terms on its Hugging Face page, and run `hf auth login`.",
    errors.RepositoryNotFoundError: "is neither on this disk nor on the Hugging Face hub. Check the name; "
    "if it is private, run `hf auth login`.",
    errors.RevisionNotFoundError: "has no such revision on the Hugging Face hub.",
    errors.RemoteEntryNotFoundError: "has no {name} on the Hugging Face hub.",
    errors.HFValidationError: "is neither on this disk nor the name of a Hugging Face repository.",
    Exception: "is not on this disk, and the Hugging Face hub did not give it ({error}). Check the network "
    "and HF_HUB_OFFLINE, or run `hf download` on another machine.",
}


# The hub's client says which HTTP library it is built on.
NetworkError = httpx.HTTPError


def hub_file(repository: str, name: str, advice: str, revision: str | None = None) -> Path:
    """A file of a hub repository. Once it is downloaded, the network is never asked again."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except (OSError, ValueError, NetworkError) as error:
        raise hub_error(repository, name, advice, error) from error


def hub_error(repository: str, name: str, advice: str, error: Exception) -> InputError:
    cause = next(text for kind, text in CAUSES.items() if isinstance(error, kind))
    return InputError(f"'{repository}' {cause.format(name=name, error=first_line(error))} {advice}")
