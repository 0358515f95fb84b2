"""Block and record any attempt to reach beyond loopback, in every Python process that inherits PYTHONPATH."""

import ipaddress
import os
import sys

_LOG = os.environ.get("NETWORK_GUARD_LOG")


def _record(line):
    with open(_LOG, "a") as log:
        log.write(line + "\n")


def _is_local(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not _is_local(host):
        _record(f"blocked {event} {host} in {' '.join(sys.orig_argv)[:300]}")
        raise OSError(f"the network guard blocked {host}")


if _LOG:
    sys.addaudithook(_audit)
    _record(f"active {' '.join(sys.orig_argv)[:300]!r}")
