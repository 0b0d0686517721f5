"""Showing no more of an identifier than its end."""

import re

# Card and account numbers, which may be written in groups, and addresses.
IDENTIFIER = r"\d{12,}|\d{4}[ -]\d{4,6}[ -]\d{4,5}(?:[ -]\d{1,4})*|[^\s@]+@[^\s@]+"
_IDENTIFIER = re.compile(IDENTIFIER)


def last_four(value: str) -> str:
    return f"…{value[-4:]}" if len(value) > 4 else value


def masked(text: str) -> str:
    return _IDENTIFIER.sub(lambda found: last_four(found[0]), text)


def is_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.search(value))
