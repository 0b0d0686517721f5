"""Showing no more of an identifier than its end."""

import re

# Card and account numbers, which may be written in groups, and addresses.
IDENTIFIER = r"\d{12,}|\d{4}[ -]\d{4,6}[ -]\d{4,5}(?:[ -]\d{1,4})*|[^\s@]+@[^\s@]+"
# In a column that is known to name who acts, digits count however they are grouped. Elsewhere that
# would take a band such as 100000-200000 for a card.
PERSONAL = r"@|(?:\d[ -]?){12}"
_IDENTIFIER = re.compile(IDENTIFIER)


def last_four(value: str) -> str:
    return f"…{value[-4:]}" if len(value) > 4 else value


def masked(text: str) -> str:
    return _IDENTIFIER.sub(lambda found: last_four(found[0]), text)


def is_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.search(value))
