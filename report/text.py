"""Numbers and tables as Markdown."""

from collections.abc import Callable, Iterable, Sequence

from .results import Row, Unmeasured


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    short = float(f"{value:.3g}")
    return f"{short:,.0f}" if short >= 100 else f"{short:#.3g}"


def duration(microseconds: float) -> str:
    rounded = float(f"{microseconds:.3g}")
    unit, scale = ("s", 1e6) if rounded >= 1e6 else ("ms", 1e3) if rounded >= 1e3 else ("µs", 1)
    return f"{number(microseconds / scale)} {unit}"


def marked(row: Row, key: str = "us") -> str:
    return duration(row[key]) + ("\\*" if row.get("extrapolated") else "")


def times(ratio: float) -> str:
    return f"{number(ratio)}x"


def count(value: float) -> str:
    for word, scale in ((" billion", 1e9), (" million", 1e6)):
        if value >= scale:
            return number(value / scale) + word
    return f"{value:,.0f}"


def accuracy(row: Row) -> str:
    return f"{100 * row['accuracy']:.2f}%" + (f" ± {100 * row['deviation']:.2f}" if row.get("seeds", 1) > 1 else "")


def or_blank(cell: Callable[..., str], *arguments: object) -> str:
    try:
        return cell(*arguments)
    except Unmeasured:
        return ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Columns after the first few are numbers, and align right."""
    if not (body := list(rows)):
        raise Unmeasured(header[0])
    rule = ["---" if i < text_columns else "---:" for i in range(len(header))]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [header, rule, *body])
