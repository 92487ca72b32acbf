"""The proxy, if any, that the environment names for reaching an address."""

from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from netsim.base.errors import InputError


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)  # it may hold a password

    def __str__(self) -> str:
        return f"the proxy {urlsplit(self.url).netloc.rpartition('@')[2]}"

    def refusal(self, status: int, address: str) -> str:
        """Its answer to a request for a tunnel, in an owner's words."""
        if status in (401, 407):
            return (
                f"{self} wants a valid login; give it as https_proxy=http://USER:PASSWORD@HOST:PORT"
            )
        if status == 403:
            return f"{self} forbids {address}; ask for it to be allowed, or move it to port 443"
        return f"{self} can't reach {address} yet, and answers {status}"


def proxy_for(address: str) -> Proxy | None:
    """By `https_proxy` and `no_proxy`, in either case of letters."""
    url = getproxies().get("https")
    if not url or proxy_bypass(address):
        return None
    url = url if "://" in url else f"http://{url}"
    if not url.startswith("http://"):  # gRPC would pass over it in silence
        raise InputError(
            "https_proxy should be http://HOST:PORT, with any login as USER:PASSWORD@ before the "
            f"host; or put {address} in no_proxy"
        )
    return Proxy(url)
