"""The addresses of cameras and webhooks, which hold secrets."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from reidkit.errors import UsageError

_HOST_PATTERN = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(?=[/?#]|$)")
_SAFE_CHARACTERS = "!$&'()*,:;="


@dataclass(frozen=True)
class Address:
    """A URL of which only the scheme and host are ever shown: some cameras take their password in the path."""

    scheme: str
    host: str
    """With the port, if one is given."""
    login: str = field(default="", repr=False)
    """`user:password`, free of escapes."""
    path: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str, schemes: tuple[str, ...]) -> "Address":
        """A password may be typed as it is, or with %-escapes. Errors quote no part of the text."""
        scheme, _, remainder = expand_variables(text.strip()).partition("://")
        if scheme.lower() not in schemes:
            raise UsageError(f"expected a URL that starts with {' or '.join(f'{name}://' for name in schemes)}")
        login, _, host_and_path = remainder.rpartition("@")
        if not (host := _HOST_PATTERN.match(host_and_path)) or int((host[2] or ":0")[1:]) > 65535:
            raise UsageError("the URL has no valid host and port")
        # An @ in the path must not send the password to whatever follows it, nor show part of it as a host.
        start_indices = [0, *(match.end() for match in re.finditer("@", login))] if login else []
        other_hosts = [
            other_host[0] for start in start_indices if (other_host := _HOST_PATTERN.match(remainder, start))
        ]
        if other_hosts and (
            any(map(_is_unambiguous_host, other_hosts)) or not _is_unambiguous_host(host[0]) or ":" not in login
        ):
            raise UsageError("the URL's host is ambiguous; write any @ in its password or path as %40")
        path = quote(host_and_path[host.end() :], f"{_SAFE_CHARACTERS}%/?+[]", errors="surrogateescape")
        return cls(scheme.lower(), host[0], unquote(login, errors="surrogateescape"), path)

    def to_url(self) -> str:
        login = quote(self.login, _SAFE_CHARACTERS, errors="surrogateescape")
        return f"{self.scheme}://{login}{'@' if login else ''}{self.host}{self.path}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}" if self.scheme else self.host


def _is_unambiguous_host(text: str) -> bool:
    return "." in text or text.startswith(("[", "localhost"))


def expand_variables(text: str) -> str:
    """Substitute each ${NAME} from the environment. In a URL's login or query, the value is escaped as needed."""

    def substitute_variable(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1], "").strip("\r\n")):
            raise UsageError(f"the environment variable {match[1]} is not set")
        prefix, suffix = text[: match.start()], text[match.end() :]
        if "://" in prefix and "@" in suffix:
            return quote(value, ":", errors="surrogateescape")
        return quote(value, "", errors="surrogateescape") if "://" in prefix and prefix.endswith("=") else value

    return re.sub(r"\$\{([A-Za-z_]\w*)\}", substitute_variable, text)


def is_playlist_url(url: str) -> bool:
    return url.partition("?")[0].lower().endswith((".m3u8", ".m3u"))
