"""Runs and coverage as HTML, Markdown and JUnit XML, all written from one `Report`."""

from .coverage import describe_coverage
from .html import to_html
from .junit import to_junit
from .markdown import to_markdown
from .records import Report
from .run import describe_run

__all__ = ["Report", "describe_coverage", "describe_run", "to_html", "to_junit", "to_markdown"]
