"""One incremental task from Python, step by step. Run `rgr-train demo` first, for its data and settings."""

import rgr_data
import rgr_train

settings = rgr_data.load_settings(rgr_train.RunSettings, "rgr-demo/rgr.toml")
data, test_data = settings.data, settings.test_data
old_classes, new_classes = settings.tasks[:2]

rgr_train.fit(data, "rgr-demo/old.pth", settings, classes=old_classes)
rgr_train.fit(data, "rgr-demo/stage.pth", settings, classes=new_classes)

replay = rgr_data.scs("rgr-demo/old.pth", "rgr-demo/stage.pth", settings, out="rgr-demo/replay-export")
real = rgr_data.pseudo_label(data, "rgr-demo/old.pth", "rgr-demo/real-export", settings, classes=new_classes)
rgr_train.fit([real.export, replay.export], "rgr-demo/new.pth", settings, old="rgr-demo/old.pth")

metrics = rgr_train.evaluate(test_data, settings, checkpoint="rgr-demo/new.pth")
for group in ("old", "new", "all"):
    print(f"{group}: {metrics.groups[group].voc07_map:.1f}")

# The result is a plain torchvision model.
model = rgr_data.Checkpoint.load("rgr-demo/new.pth").to_torchvision()
print(type(model).__name__)
