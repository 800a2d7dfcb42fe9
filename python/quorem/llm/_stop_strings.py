"""Ending a text that comes in pieces at the first of some strings."""

from collections.abc import Sequence


class StopStrings:
    """Holds back the end of the text for as long as it may be the start of one of the strings."""

    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = strings
        #: What has not been let through. Once a string is found, it begins with that.
        self.held = ""
        self.is_found = False

    def push(self, piece: str) -> str:
        """The text that is now known to come before all the strings."""
        text = self.held + piece
        found = [at for string in self._strings if (at := text.find(string)) >= 0]
        self.is_found = bool(found)
        starts = found or (
            at
            for at in range(len(text))
            if any(string.startswith(text[at:]) for string in self._strings)
        )
        cut = min(starts, default=len(text))
        self.held = text[cut:]
        return text[:cut]
