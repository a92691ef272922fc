"""Load a diffusers pipeline and sample from it."""

import inspect
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoPipelineForText2Image, DPMSolverMultistepScheduler
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError

from rgr_data.errors import InputError, first_line
from rgr_data.generation.source import Drawing
from rgr_data.hardware import compute_dtype, default_device
from rgr_data.progress import Cost
from rgr_data.settings import GeneratorSettings

SD_STEPS = 20
JPEG_BYTES_PER_PIXEL = 0.5
# Out of 255. An overflow in half precision gives a black picture and no flag.
BLACK = 3


class Sampler:
    def __init__(self, settings: GeneratorSettings, revision: str | None, offline: bool = False) -> None:
        self._pipeline = pipeline = _load(settings.model, revision, offline)
        if settings.lora:
            _load_lora(pipeline, settings.lora)
        steps = settings.steps
        # Stable Diffusion 1.x ships with PNDM. A pipeline with another scheduler chose it for a reason.
        if (type(pipeline).__name__, type(pipeline.scheduler).__name__) == (
            "StableDiffusionPipeline",
            "PNDMScheduler",
        ):
            pipeline.scheduler = DPMSolverMultistepScheduler.from_config(pipeline.scheduler.config)
            steps = steps or SD_STEPS
        parameters = inspect.signature(pipeline.__call__).parameters
        options = {
            "num_inference_steps": steps or parameters["num_inference_steps"].default,
            "guidance_scale": settings.guidance,
            "height": settings.size,
            "width": settings.size,
        }
        self._options = {name: value for name, value in options.items() if value is not None}
        # Pipelines accept unknown arguments without a word.
        if unknown := [name for name in self._options if name not in parameters]:
            raise InputError(
                f"The pipeline {settings.model} has no '{unknown[0]}'. Leave that setting unset."
            )

    def sample(self, prompt: str, seeds: Sequence[int]) -> list[Drawing]:
        output = self._run(prompt, seeds, self._options)
        flags = getattr(output, "nsfw_content_detected", None) or [False] * len(seeds)
        drawings = []
        for pixels, flagged, seed in zip(output.images, flags, seeds, strict=True):
            failure = "flagged by the safety checker" if flagged else _defect(pixels)
            picture = None if failure else Image.fromarray((pixels * 255).round().astype(np.uint8))
            drawings.append(Drawing(picture, failure, prompt, seed))
        return drawings

    def measure(self) -> Cost:
        """The cost of one image, from the times of a one-step and a two-step sample."""
        seconds = []
        # The first call on a GPU mostly loads kernels.
        for steps in (1, 1, 2) if default_device().type == "cuda" else (1, 2):
            start = time.perf_counter()
            image = self._run("A photo", [0], {**self._options, "num_inference_steps": steps}).images[0]
            seconds.append(time.perf_counter() - start)
        per_step = max(seconds[-1] - seconds[-2], seconds[-1] / 10)
        total = seconds[-2] + per_step * (self._options["num_inference_steps"] - 1)
        return Cost(total, int(image.shape[0] * image.shape[1] * JPEG_BYTES_PER_PIXEL))

    def _run(self, prompt: str, seeds: Sequence[int], options: dict[str, Any]) -> Any:
        # With one generator per image, its noise does not depend on the batch.
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        return self._pipeline(
            prompt=prompt, num_images_per_prompt=len(seeds), generator=generators, output_type="np", **options
        )


def _defect(pixels: NDArray[np.float32]) -> str | None:
    if not np.isfinite(pixels).all():
        return "not a number"
    return "black" if pixels.max() * 255 < BLACK else None


def _load(model: str, revision: str | None, offline: bool) -> Any:
    device = default_device()
    try:
        pipeline = AutoPipelineForText2Image.from_pretrained(
            model, revision=revision, local_files_only=offline, dtype=compute_dtype("auto", device)
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load {model} as a text-to-image pipeline: {first_line(error)}") from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)


def _load_lora(pipeline: Any, path: Path) -> None:
    try:
        pipeline.load_lora_weights(str(path))
    except (OSError, ValueError, RuntimeError, KeyError, AttributeError, SafetensorError) as error:
        raise InputError(f"The LoRA {path} does not fit the pipeline: {first_line(error)}") from error
    # Where no key matches, diffusers only warns.
    if not any(pipeline.get_list_adapters().values()):
        raise InputError(f"The LoRA {path} has no weights for this pipeline. Save it with save_lora_weights.")
