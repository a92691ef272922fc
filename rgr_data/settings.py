"""The settings of rgr-data. Each default is here and nowhere else."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from rgr_data.config import FilePath, HubIdOrPath

Fraction = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]

BUDGET_PER_QUOTA = 5


class Section(BaseModel):
    """A table of rgr.toml."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )


class GeneratorSettings(Section):
    """Where replay images come from."""

    model: HubIdOrPath = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    """A diffusers text-to-image pipeline: hub id or folder."""
    lora: FilePath | None = None
    """LoRA weights for the pipeline: a .safetensors file, or the folder that holds it."""
    folder: FilePath | None = None
    """Take images from this folder's subfolder for each class, and run no pipeline."""
    prompt: str = "A realistic clear photo of {a} {class}"
    """The prompt. {class} is the readable class name and {a} its article."""
    steps: PositiveInt | None = None
    """Sampling steps. Unset: 20 of DPM-Solver++ for Stable Diffusion 1.x, else the pipeline's own."""
    guidance: float | None = None
    """Guidance scale. Unset: the pipeline's own."""
    size: Annotated[int, Field(gt=0, multiple_of=8)] | None = None
    """Width and height of an image. Unset: the pipeline's own."""
    batch_size: PositiveInt = 4
    """Images sampled at once."""

    @field_validator("prompt")
    @classmethod
    def _names_the_class(cls, prompt: str) -> str:
        if "{class}" not in prompt:
            raise ValueError("it must contain {class}")
        return prompt


class ReplaySettings(Section):
    """Which generated images are replayed (eq. 1-4)."""

    tau: Fraction = 0.9
    """IGR keeps an image if every box of the prompted class scores above τ."""
    score_floor: Fraction = 0.7
    """Boxes above this score label a replay image; the rest are ignored."""
    eta: Fraction = 0.6
    """SCS calls an image hard if the other detector's boxes overlap its labels by more than η."""
    match: Literal["min", "any"] = "min"
    """Whether all pairs of boxes must overlap (the paper) or any one pair (its code)."""
    rival_score: Fraction = 0.7
    """The other detector's boxes count above this score."""
    hard_share: Fraction = 0.5
    """The part of a quota that goes to hard images first."""
    old_quota: NonNegativeInt = 200
    """Images kept per old class."""
    new_quota: NonNegativeInt = 50
    """Images kept per new class."""
    budget: PositiveInt | None = None
    """Images tried per class at most. Unset: five times its quota."""

    def budget_for(self, quota: int) -> int:
        return self.budget or BUDGET_PER_QUOTA * quota


class PseudoSettings(Section):
    """Which of the old detector's boxes are added to real images (eq. 5)."""

    score: Fraction = 0.8
    """Boxes above this score become labels."""
    gamma: Fraction = 0.5
    """A box whose IoU with a ground-truth box is above γ is dropped."""


class DataSettings(Section):
    """Everything that rgr-data reads."""

    workdir: FilePath = Path("rgr-work")
    """The folder for the pool, caches, exports and runs."""
    seed: NonNegativeInt = 0
    """Decides generated images, the order of a folder's images, and training."""
    precision: Precision = "auto"
    """The detector's arithmetic. auto is mixed precision where the hardware has it."""
    generator: GeneratorSettings = GeneratorSettings()
    replay: ReplaySettings = ReplaySettings()
    pseudo: PseudoSettings = PseudoSettings()
