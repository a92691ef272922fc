"""Build the datasets of generative replay: generate, label, select and export.

`__init__.pyi` lists the public names. Each is imported on first use, so torch loads only when a
model does.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
