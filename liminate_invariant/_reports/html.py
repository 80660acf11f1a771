"""A report as one page that needs no network and no script."""

from .._support.text import inert
from .document import Document


def to_html(report: Document) -> str:
    import jinja2  # Only this format needs it.
    from markupsafe import Markup

    def shown(value: object) -> object:
        return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return pages.get_template("page.html").render(report=report)
