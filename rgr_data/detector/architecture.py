"""What a state dict does not tell about a detector."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from rgr_data.settings import Fraction, Section

MOBILENET: Final = "mobilenet_v3_large"
Backbone = Literal[
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
    "mobilenet_v3_large",
]


class Architecture(Section):
    """A Faster R-CNN with a feature pyramid. The defaults are the paper's."""

    backbone: Backbone = "resnet50"
    """torchvision's name for a ResNet, or mobilenet_v3_large."""
    heads: Literal["v1", "v2"] = "v1"
    """v2 has the deeper heads and the extra norms of fasterrcnn_resnet50_fpn_v2."""
    norm: Literal["frozen"] = "frozen"
    """BatchNorm keeps its statistics, scale and shift."""
    norm_eps: Annotated[float, Field(ge=0)] = 1e-5
    """BatchNorm's epsilon."""
    pyramid_stages: tuple[Annotated[int, Field(ge=1, le=4)], ...] = (1, 2, 3, 4)
    """The ResNet stages that feed the pyramid. Stage 1 has stride 4 and stage 4 stride 32."""
    pyramid_channels: PositiveInt = 256
    """Channels of each pyramid level."""
    anchor_sizes: tuple[tuple[PositiveInt, ...], ...] = ((32,), (64,), (128,), (256,), (512,))
    """Anchor sizes for each pyramid stage, then for one pooled level above them."""
    aspect_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.5, 1.0, 2.0)
    """Anchor shapes, as height over width."""
    head_width: PositiveInt = 1024
    """Units in the box head's two layers."""
    class_agnostic: bool = False
    """Regress one box for all classes."""
    min_size: PositiveInt = 600
    """Images are scaled so that the short side has this many pixels..."""
    max_size: PositiveInt = 1000
    """...unless the long side would then exceed this."""
    image_mean: tuple[Fraction, Fraction, Fraction] = (0.485, 0.456, 0.406)
    """Subtracted from red, green and blue, which go from 0 to 1..."""
    image_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
    """...and the result divided by this."""
    anchor_samples: PositiveInt = 256
    """Anchors per image that enter the loss."""
    roi_samples: PositiveInt = 512
    """Regions per image that enter the loss."""
    train_proposals: PositiveInt = 2000
    """Proposals per level before NMS, and per image after it, in training."""
    test_proposals: PositiveInt = 1000
    """The same in detection."""
    proposal_score: Fraction = 0
    """Proposals that score under this are dropped."""
    nms_iou: Fraction = 0.5
    """Of two detections of one class that overlap by more than this, the weaker is dropped."""
    max_detections: PositiveInt = 100
    """Detections per image."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        stages = self.pyramid_stages
        if not stages or stages != tuple(range(stages[0], stages[0] + len(stages))):
            raise ValueError("pyramid_stages must count upwards without gaps")
        if self.backbone == MOBILENET and stages != (3, 4):
            raise ValueError(f"{MOBILENET} needs pyramid_stages = [3, 4]")
        counts = {len(sizes) for sizes in self.anchor_sizes}
        if len(self.anchor_sizes) != len(stages) + 1 or len(counts) != 1 or 0 in counts:
            raise ValueError(f"anchor_sizes needs {len(stages) + 1} lists of one length")
        return self

    @property
    def strides(self) -> tuple[int, ...]:
        if self.backbone == MOBILENET:
            return 32, 32
        return tuple(2 ** (stage + 1) for stage in self.pyramid_stages)

    def resized(self, height: int, width: int) -> tuple[int, int]:
        """The size at which the detector sees an image, rounded down as torchvision does."""
        scale = min(self.min_size / min(height, width), self.max_size / max(height, width))
        return max(1, int(height * scale)), max(1, int(width * scale))

    def padded(self, height: int, width: int) -> tuple[int, int]:
        """That size, rounded up to torchvision's multiple of 32."""
        height, width = self.resized(height, width)
        return height + -height % 32, width + -width % 32
