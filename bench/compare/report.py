"""Renders results as Markdown. Each table has one baseline, which its heading names."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

from chart import bars_of
from results import Comparison, Figure, RowResult

START_MARKER = "<!-- bench/run --report writes from here -->"
END_MARKER = "<!-- to here -->"


def number(value: float | None) -> str:
    """Three significant digits, and more for what is just under 1, such as a cosine."""
    if value is None:
        return ""
    if not math.isfinite(value) or value == 0:
        return str(value)
    if 0.98 < value < 1:
        return f"{value:.4f}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table_line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join([table_line(headings), "|---" * len(headings) + "|", *map(table_line, rows)])


def quantity(figure: Figure | None, unit: str) -> str:
    return f"{number(figure.median)} {unit}".strip() if figure else ""


def spread(figure: Figure) -> str:
    return " to ".join(map(number, figure.quartiles)) if figure.sample_count > 1 else ""


def verdict(comparison: Comparison) -> str:
    target, is_met = comparison.target, comparison.is_met()
    if not target or is_met is None:
        return "Not measured"
    text = f"{'≤' if target.is_ceiling else '≥'} {target.bound:g}"
    if comparison.is_less_accurate():
        text += ", **missed** on error" if is_met else ", **missed** on both"
    else:
        text += ", met" if is_met else ", **missed**"
    return f"{text}, with a peer absent" if comparison.absent else text


def score_heading(comparison: Comparison, has_peers: bool) -> str:
    """Says what `Comparison.score` is."""
    target = comparison.target
    if not comparison.rivals and not comparison.absent:
        return f"Brine, in {comparison.unit}" if comparison.unit else "Brine"
    if has_peers:
        return f"Ratio to {target.baseline if target and target.baseline else 'the best peer'}"
    baseline = comparison.rivals[0].name if comparison.rivals else "the baseline"
    return f"{'Speed-up over' if target and target.is_speed_up else 'Ratio to'} {baseline}"


def scientific(figure: Figure | None) -> str:
    return "" if not figure or figure.error is None else f"{figure.error:.2e}".replace("e-0", "e-")


def peak_cell(comparison: Comparison) -> str:
    if not comparison.peak_share or not comparison.peak_operations_per_s:
        return ""
    return f"{comparison.peak_share:.0%} of {comparison.peak_operations_per_s / 1e9:,.0f} GOP/s"


def further_cells(comparison: Comparison) -> dict[str, str]:
    cells = {}
    if comparison.target and comparison.target.bounds_error:
        cells["Brine's error"] = scientific(comparison.ours)
        cells["That peer's error"] = scientific(comparison.best_rival())
    if comparison.peak_share:
        cells["Share of the peak"] = peak_cell(comparison)
    return cells


def peers_table(heading: str, comparisons: Sequence[Comparison]) -> str:
    """A peer that ran in several setups is shown at its best."""
    peers = list(dict.fromkeys(rival.name for each in comparisons for rival in each.rivals))
    rows = []
    for each in comparisons:
        figures = [each.ours, *map(each.best_rival, peers)]
        cells = [quantity(figure, each.unit).replace(" requests", "") for figure in figures]
        cells += [number(each.score()), *further_cells(each).values(), verdict(each)]
        rows.append([each.title, *cells])
    return table(["Work", "Brine", *peers, heading, *further_cells(comparisons[0]), "Target"], rows)


def scores_table(heading: str, comparisons: Sequence[Comparison]) -> str:
    """Ratios only: the times would repeat those of the latency table, with other noise."""
    rows = [[each.title, number(each.score()), verdict(each)] for each in comparisons]
    return table(["Work", heading, "Target"], rows)


def builds_table(results: Sequence[RowResult]) -> str:
    """Where the two builds' quartiles overlap, their ratio may be noise."""
    rows = []
    for each in (comparison for result in results for comparison in result.comparisons):
        if each.ours and each.other_build:
            cells = [each.title]
            for figure in (each.ours, each.other_build):
                cells += [quantity(figure, each.unit), spread(figure)]
            ratio = each.ours.median / each.other_build.median
            rows.append([*cells, f"{ratio:.3f}", "higher" if each.is_rate else "lower"])
    return table(["Work", "Brine", "Quartiles", "Baseline", "Quartiles", "Ratio", "Better"], rows)


def remarks(comparison: Comparison) -> list[str]:
    lines = [f"- {comparison.title}: {comparison.note}."] if comparison.note else []
    for who, reason in comparison.absent.items():
        lines.append(f"- {comparison.title}: no figure for {who}, as {reason.rstrip('.')}.")
    return lines


def section(results: Sequence[RowResult], has_peers: bool) -> list[str]:
    """Its tables, and then its notes, as paragraphs."""
    groups: dict[str, list[Comparison]] = {}
    notes = []
    for result in results:
        for comparison in result.comparisons:
            if comparison.ours and comparison.target:
                groups.setdefault(score_heading(comparison, has_peers), []).append(comparison)
            notes += remarks(comparison)
        if result.failure:
            notes.append(f"- `{result.name}` **failed**: {result.failure}")
    make_table = peers_table if has_peers else scores_table
    tables = [make_table(heading, comparisons) for heading, comparisons in groups.items()]
    return [*tables, "\n".join(notes)] if notes else tables


def detail_lines(comparison: Comparison) -> list[str]:
    """Each contender's median, quartiles, sample count, p50, p99 and error, for the terminal."""
    lines: list[str] = []
    for figure in filter(None, [comparison.ours, comparison.other_build, *comparison.rivals]):
        cells = [
            "" if lines else comparison.title,
            f"{figure.name} ({figure.setup})",
            quantity(figure, comparison.unit),
            spread(figure),
            str(figure.sample_count),
            number(figure.p50_ms),
            number(figure.p99_ms),
            scientific(figure),
        ]
        lines.append(table_line(cells))
    return lines


def provenance(results: Sequence[RowResult]) -> str:
    """Rows may come from separate runs, so it names every version that any of them used."""
    versions = {f"{name} {each}" for result in results for name, each in result.versions.items()}
    software = ", ".join(sorted(versions, key=str.lower))
    return f"Measured on {results[0].machine}, with\n{software}."


def headline(results: Sequence[RowResult]) -> str:
    rows = [[bar.title, bar.peer, f"{bar.speed_ratio:.2f}×"] for bar in bars_of(results)]
    return table(["Work", "Fastest peer that was run", "Brine's speed over it"], rows)


def write_into(page: Path, paragraphs: Sequence[str]) -> None:
    before, _, rest = page.read_text().partition(START_MARKER)
    _, end_marker, after = rest.partition(END_MARKER)
    if not end_marker:
        sys.exit(f"{page} needs the lines {START_MARKER} and {END_MARKER}")
    page.write_text(before + "\n\n".join([START_MARKER, *paragraphs, END_MARKER]) + after)
