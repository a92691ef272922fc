"""Train and evaluate a detector on the exports of rgr_data, one task or a whole sequence.

`__init__.pyi` lists the public names. Each is imported on first use, so torch loads only when a
model does.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
