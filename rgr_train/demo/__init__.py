"""The whole method on drawn shapes, in a few minutes."""
