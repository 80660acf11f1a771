"""What reading functions needs to know about each language, in one file for each."""

from ..languages import Family
from .base import Dialect
from .go import Go
from .javascript import JavaScript
from .python import Python

DIALECTS: dict[Family, Dialect] = {"python": Python(), "javascript": JavaScript(), "go": Go()}
