"""An asyncio network emulator: sites are coroutines, time is virtual, and every message counts.

The names in __init__.pyi, `netsim.protocols` and `netsim.testing` are the whole public API. They
are imported on first use, which keeps the command line quick.
"""

import lazy_loader

from netsim.base import display as _display

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "protocols"]


def _views() -> object:
    from netsim.report import notebook  # slow to import, so not before something is shown

    return notebook


_display.views = _views
