"""The risks that a page may have, and IAB's name for each."""

from typing import Literal, NamedTuple

Risk = Literal["death", "disaster", "crime", "hate", "adult", "war", "terrorism", "drugs", "arms", "unread"]
"""What `--allow` and an ad's `accepts` may name."""
UNREAD = "unread"
OWN_WORDS = "unsafe_words"
"""Stands among a page's risks where it has one of the site's `--unsafe-words`."""


class SensitiveTopic(NamedTuple):
    """A row below "Sensitive Topics" in IAB Tech Lab's Content Taxonomy 3.1 (CC BY 3.0)."""

    iab_id: str
    name: str


_DEATH_INJURY_OR_CONFLICT = SensitiveTopic("I4GWl6", "Death, Injury, or Military Conflict")
RISKS = {
    "death": _DEATH_INJURY_OR_CONFLICT,
    "disaster": _DEATH_INJURY_OR_CONFLICT,
    "crime": SensitiveTopic("XtODT3", "Crime & Harmful Acts to Individuals, Society & Human Right Violations"),
    "hate": SensitiveTopic("HxqYV1", "Hate Speech and Acts of Aggression"),
    "adult": SensitiveTopic("Rm3SiT", "Adult & Explicit Sexual Content"),
    "war": _DEATH_INJURY_OR_CONFLICT,
    "terrorism": SensitiveTopic("8FD8nI", "Terrorism"),
    "drugs": SensitiveTopic("pg0WhF", "Illegal Drugs, Tobacco, eCigarettes, Vaping, Alcohol"),
    "arms": SensitiveTopic("avbNf2", "Arms & Ammunition"),
}
