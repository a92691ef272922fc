"""Train deployed.pth on old_data/ in plain torchvision. It stands for the detector that you have."""

from pathlib import Path
from xml.etree import ElementTree

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.io import decode_image
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

CLASSES = ["__background__", "RBC", "WBC"]
EPOCHS = 3


def example(file):
    objects = ElementTree.parse(file).findall("object")
    corners = [
        [float(o.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")] for o in objects
    ]
    boxes, labels = (
        torch.tensor(corners).view(-1, 4),
        torch.tensor([CLASSES.index(o.findtext("name")) for o in objects]),
    )
    sound = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
    return decode_image(file.with_suffix(".jpg")) / 255, {
        "boxes": boxes[sound],
        "labels": labels[sound].long(),
    }


torch.manual_seed(0)
backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=2)
backbone.body.load_state_dict(
    load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")), strict=False
)
model = FasterRCNN(backbone, len(CLASSES), min_size=192, max_size=256, box_batch_size_per_image=64).train()
files = sorted(Path("old_data").glob("*.xml"))
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-4, EPOCHS * len(files), pct_start=0.1)
for epoch in range(EPOCHS):
    for number in torch.randperm(len(files)):
        image, target = example(files[number])
        loss = sum(model([image], [target]).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    print(f"epoch {epoch + 1}: loss {loss.item():.2f}")
torch.save(model.state_dict(), "deployed.pth")
