"""Errors that users can act on. The command line prints them as one line, without a traceback."""

import re

# A URL's login and path, or a login and host whose scheme is mistyped. A password may hold anything, even spaces.
_URL_PATTERN = re.compile(
    r"([A-Za-z][\w+]+:/+)(?:[^\n]*@)?([\w.\[\]-]*(?::\d+(?![^/\s'\":,;]))?)(?:[^\s'\"]*[^\s'\":,;])?"
)
_SCHEME_PATTERN = re.compile(r"(rtsp|rtmp|http|mqtt)s?:/+$", re.IGNORECASE)
_LOGIN_PATTERN = re.compile(r"(?<![\w/\\.-])[\w.-]{2,}:[^\s/\\]\S*@(?=[\w\[])")


def redact_credentials(text: str) -> str:
    """The text without any password. Of a URL, only the scheme, host and port are left."""
    return _LOGIN_PATTERN.sub(
        "",
        _URL_PATTERN.sub(
            lambda url: url[1] + url[2] if "@" in url[0] or _SCHEME_PATTERN.search(url[1]) else url[0], text
        ),
    )


class ReidkitError(Exception):
    """An input could not be used; the message names it and the cause. Exit status 1."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_credentials(message))


class UsageError(ReidkitError):
    """The request itself is wrong, such as a missing path or a misspelt setting. Exit status 2."""


class ReadError(ReidkitError):
    """The disk or the network failed to deliver a file, which may itself be valid."""


class LoginError(ReidkitError):
    """A server has rejected the user name or password."""
