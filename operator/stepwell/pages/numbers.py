"""Figures as the reports write them."""


def dollars(amount: float) -> str:
    return f"{amount:,.2f}"


def hours(amount: float) -> str:
    return f"{amount:,.1f}"


def whole(number: float) -> str:
    return f"{number:z,.0f}"


def percent(share: float) -> str:
    return f"{share:z.1%}"


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.0f} s"
