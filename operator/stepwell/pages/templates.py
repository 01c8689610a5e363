"""Fills in a package's `page.html`, which extends the layout here. Every value is escaped."""

from typing import Any

import jinja2

from stepwell.pages import numbers

_FILTERS = (numbers.dollars, numbers.hours, numbers.percent, numbers.span, numbers.whole)


def fill_page(package: str, **values: Any) -> str:
    """The layout takes a `headline`, and `sources`: the inputs' names, by what each was."""
    loaders = [jinja2.PackageLoader(each, ".") for each in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    return environment.get_template("page.html").render(values)
