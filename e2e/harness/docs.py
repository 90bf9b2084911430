"""Reading the code blocks of the docs, so that tests run what users are told to."""

import re

from bed.util import REPO


def block(page: str, containing: str) -> str:
    """The first fenced block of the page that holds this text."""
    blocks: list[str] = re.findall(r"^```\w+\n(.*?)^```", (REPO / page).read_text(), re.M | re.S)
    for found in blocks:
        if containing in found:
            return found
    raise AssertionError(f"{page} has no block with {containing!r}")
