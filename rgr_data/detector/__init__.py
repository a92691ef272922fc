"""Build, save, load and run a Faster R-CNN."""
