"""Colors shared by the overlay, the window's charts and the reports."""

from agecam.core.types import Gender

# Orange and blue remain distinguishable with every common color vision deficiency.
GENDER_COLORS: dict[Gender, str] = {"female": "#ffb347", "male": "#56c1f0", "uncertain": "#c3c9d1"}
DARK_COLOR = "#10141a"
WHITE_COLOR = "#ffffff"
