"""Keeping the credentials in a URI out of logs, manifests and MLflow."""

import re

_SECRETS = re.compile(
    r"(?<=://)[^/@:\s]*:(?!\d+/)[^@\s]*@"
    # In Azure's URIs, a name alone before the @ is a container. On the web it is a token.
    r"|(?:(?<=http://)|(?<=https://))[^/@\s]+@"
    r"|(?<=[?&;])[\w-]*(?:password|pwd|secret|token|sig|signature|key)=[^&;\s]*",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    return _SECRETS.sub("", text)
