"""Where Ray's workers start. Ray's own processes import this too, so torch is loaded late."""

import os
import pickle
import socket
from typing import Any


def data_parallel_worker(config: dict[str, Any]) -> None:
    from ray.train import get_context

    from pipelines.workers import prepare_worker

    device, context = prepare_worker(config["threads"]), get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if workers > 1:
        _meet(rank, workers, "nccl" if device.type == "cuda" else "gloo")
    pickle.loads(config["course"]).learn(device, rank, workers)


def _meet(rank: int, workers: int, backend: str) -> None:
    """On the node's own address: left alone, torch listens on every network interface."""
    import torch.distributed as dist
    from ray.train.collective import broadcast_from_rank_zero
    from ray.util import get_node_ip_address

    if (host := get_node_ip_address()).startswith("127."):
        os.environ.update(
            dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
        )
    listener = socket.create_server((host, 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname())
    store = dist.TCPStore(
        host, port, workers, rank == 0, master_listen_fd=listener.detach() if listener else None
    )
    dist.init_process_group(backend, store=store, world_size=workers, rank=rank)


def trial(config: dict[str, int], courses: list[bytes]) -> None:
    from pipelines.workers import prepare_worker

    pickle.loads(courses[config["number"]]).learn(prepare_worker(1))
