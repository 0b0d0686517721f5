"""Opening the port, and running until stopped."""

import ipaddress
import socket
from collections.abc import Callable

from oddsmith.errors import OddsmithError, from_extra
from oddsmith.serving.service import Service

_SHORTEST_TOKEN = 16


def open_port(host: str, port: int, token: str | None) -> socket.socket:
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        from_extra(module, "serve", "oddsmith serve")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise OddsmithError(f"ODDSMITH_TOKEN is short. Use at least {_SHORTEST_TOKEN} characters.")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise OddsmithError(
                f"Other machines could reach {host}. Set ODDSMITH_TOKEN to a secret that clients "
                "send as a bearer token, or leave out --host."
            )
        # Only on a socket that names its protocol does asyncio send small answers without delay.
        return socket.socket(
            family, kind, protocol, socket.create_server(address, family=family).detach()
        )
    except OSError as error:
        raise OddsmithError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another."
        ) from None


def run(
    service: Service, port: socket.socket, token: str | None, tell: Callable[[str], None]
) -> None:
    import gc

    import uvicorn

    from oddsmith.serving.app import make_app

    host, number = port.getsockname()[:2]
    service.warm_up()
    app = make_app(service, token, host)
    gc.freeze()  # A full collection of the libraries' objects would stall requests.
    for note in service.notes:
        tell(note)
    tell(f"Serving on http://{f'[{host}]' if ':' in host else host}:{number}")
    try:
        uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([port])
    finally:
        service.close()
