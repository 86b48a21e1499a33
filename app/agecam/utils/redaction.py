"""Remove credentials from stream URLs, so that they can be displayed and stored."""

import hashlib
import re

REDACTED = "***"

# Query parameters that only select a video stream. The value of every other one is redacted.
_PUBLIC_PARAMETER = re.compile(
    r"(action|cam(era)?(_?(id|no))?|ch(n|annel)?(_?(id|no))?|(video)?codec|compression|format|fps"
    r"|(frame)?rate|height|profile|proto|quality|res(olution)?|size|stream(_?(type|profile))?"
    r"|subtype|transport(mode)?|type|unicast|width)=[\w.,-]{0,24}",
    re.IGNORECASE,
)
_CREDENTIAL_KEY = re.compile(r"pas|pw|psw|user|usr|login|account|^(p|u|pin)$", re.IGNORECASE)
# Some recorders take credentials in the path, as in /user=me_password=x_channel=1.
_PATH_SECRET = re.compile(
    r"((?:pas|pw|psw|token|key|secret|auth|sig|cred)[a-z]*=).*?(?=&|_(?:channel|stream)=|$)",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:/+", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?P<port>:\d+)?(?=[/?#]|$)")
_QUERY_START = re.compile(r"\?[\w.\[\]-]+=")
_TAG_LENGTH = 4
_TAG = re.compile(rf"#[0-9a-f]{{{_TAG_LENGTH}}}$")
_URL_LIKE = re.compile(
    rf"""
    {_SCHEME.pattern}            # scheme://, with any number of slashes
    | [^/\\:]+:(?![/\\]).*@      # user:password@, but not a Windows drive
    | .*{_QUERY_START.pattern}   # ?key=
    """,
    re.IGNORECASE | re.VERBOSE,
)
_URL_IN_TEXT = re.compile(
    rf"""
    (?: {_SCHEME.pattern} (?:[^\s/]*:[^/@\n]*@)?    # a scheme; the password may contain spaces
      | (?<![^\s'"]) [^\s/\\:'"]+:(?![/\\])\S*@     # or user:password@ at the start of a word
    )
    \S*[^\s'":,.)]                                  # the rest, without trailing punctuation
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_url_like(text: str) -> bool:
    """Return whether `text` is a URL, even a mistyped one such as `bob:x@host` or `http:/host`."""
    return bool(_URL_LIKE.match(text))


def redact_url(url: str) -> str:
    """Replace the login and the secret path and query values of `url`. This is idempotent.

    Two cameras may differ only in a redacted query value, so a short hash of those values is
    appended as a tag, such as `#1a2b`. Credentials are excluded from the hash, which would
    otherwise help to guess a password.
    """
    scheme_match = _SCHEME.match(url)
    scheme = scheme_match[0] if scheme_match else ""
    login, remainder = _split_login(url.removeprefix(scheme))
    location, separator, query = remainder.partition("?")
    redacted_login = f"{REDACTED}@" if login else ""
    redacted_location = _PATH_SECRET.sub(rf"\1{REDACTED}", location)
    return f"{scheme}{redacted_login}{redacted_location}{separator}{_redact_query(query)}"


def strip_redaction_tag(redacted_url: str) -> str:
    """Remove the tag that `redact_url` may have appended."""
    return _TAG.sub("", redacted_url) if REDACTED in redacted_url else redacted_url


def redact_text(text: str) -> str:
    """Apply `redact_url` to every URL in a message."""
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)


def _redact_query(query: str) -> str:
    """Return `query` with its secret values replaced, followed by its tag."""
    if not query:
        return ""
    untagged_query = strip_redaction_tag(query)
    tag = query.removeprefix(untagged_query)
    parameters = []
    hashed_values = []
    for parameter in untagged_query.split("&"):
        if _PUBLIC_PARAMETER.fullmatch(parameter):
            parameters.append(parameter)
            continue
        key, has_value, value = parameter.partition("=")
        parameters.append(f"{key}={REDACTED}" if has_value else REDACTED)
        if not _CREDENTIAL_KEY.search(key):
            hashed_values.append(value if has_value else key)

    is_already_redacted = REDACTED in hashed_values
    if hashed_values and not is_already_redacted:
        digest = hashlib.sha256("&".join(hashed_values).encode(errors="replace")).hexdigest()
        tag = f"#{digest[:_TAG_LENGTH]}"
    return "&".join(parameters) + tag


def _split_login(text: str) -> tuple[str, str]:
    """Split a URL without its scheme into `user:password@` and the remainder.

    `urlsplit` would end a password at an unescaped "/", "?" or "#", and expose the rest of it.
    """
    first_at_index = text.find("@")
    if first_at_index < 0:
        return "", text
    # `name:123/...@` is ambiguous, and counts as a login unless the "@" is in a query.
    host = _HOST_AND_PORT.match(text)
    if host and (not host["port"] or _QUERY_START.search(text, 0, first_at_index)):
        return "", text
    query = _QUERY_START.search(text, first_at_index)
    login_length = text.rfind("@", 0, query.start() if query else len(text)) + 1
    return text[:login_length], text[login_length:]
