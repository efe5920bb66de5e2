"""From findings and profiles to one HTML page that works offline. It needs the `report` extra."""

from mcore.report.page import Page, Section, Table

__all__ = ["Page", "Section", "Table"]
