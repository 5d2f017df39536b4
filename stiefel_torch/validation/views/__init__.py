"""Figures that follow from a Result alone. The report draws them, and does no arithmetic of its own."""
