"""One HTML file that works offline."""

from delegatebench.reports.html.page import render

__all__ = ["render"]
