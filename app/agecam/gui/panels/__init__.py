"""The panels and bars of the main window."""
