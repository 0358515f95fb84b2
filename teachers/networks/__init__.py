"""The teacher networks. Importing a module registers its network."""

from teachers.networks import totnet, tracknet_v3
from teachers.networks.registry import NETWORKS, Registered

__all__ = ["NETWORKS", "Registered", "totnet", "tracknet_v3"]
