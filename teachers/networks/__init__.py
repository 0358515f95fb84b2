"""The teacher networks. Every module in this package is imported, which registers its network."""

import importlib
import pkgutil

from teachers.networks.registry import NETWORKS, Registered

__all__ = ["NETWORKS", "Registered"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
