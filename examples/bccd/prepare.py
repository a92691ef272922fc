"""Deal BCCD's images out as an engineer would have them: `python prepare.py BCCD_FOLDER`."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

bccd = Path(sys.argv[1])
train, val, test = (
    (bccd / f"ImageSets/Main/{split}.txt").read_text().split() for split in ("train", "val", "test")
)


def copy(stems, folder, classes=None):
    Path(folder).mkdir(parents=True)
    for stem in stems:
        shutil.copyfile(bccd / f"JPEGImages/{stem}.jpg", f"{folder}/{stem}.jpg")
        if classes:
            labels = ElementTree.parse(bccd / f"Annotations/{stem}.xml").getroot()
            labels[:] = [tag for tag in labels if tag.tag != "object" or tag.findtext("name") in classes]
            ElementTree.ElementTree(labels).write(f"{folder}/{stem}.xml")


copy(train[:145], "old_data", ["RBC", "WBC"])
copy(train[145::2], "unlabelled/RBC")
copy(train[146::2], "unlabelled/WBC")
copy(val, "new_classes", ["Platelets"])
copy(test, "held_out", ["RBC", "WBC", "Platelets"])
Path("classes.txt").write_text("RBC\nWBC\n")
