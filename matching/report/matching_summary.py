"""The summary's lines on pages, ads, click rates and delivery."""

from collections.abc import Iterator
from typing import Any

from matching.report.clicks_summary import click_lines
from matching.report.delivery_summary import coverage_line, delivery_lines
from matching.serving.wording import breakdown, counted, share


def matching_lines(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    counts, findings = manifest["counts"], manifest["findings"]
    views = counts.get("pageviews")
    if "pages" in counts:
        with_text = counts["pages_with_text"]
        text = f"{counts['pages']:,}, of which {with_text:,} {'has' if with_text == 1 else 'have'} a text"
        if views:
            text += f"; {_out_of(counts.get('views_with_text', 0), views)} page views found their page's text"
        yield "Pages", text
    if "ads" in counts:
        running = f"{counts['running_ads']:,} of {counts['ads']:,} run on {findings['date']}"
        barred = counts.get("barred_ads")
        yield "Ads", f"{running}; {breakdown(barred)}" if barred else running
        yield "Assigned", coverage_line(counts)
    if "unassigned" in counts:
        yield "Unassigned", breakdown(counts["unassigned"])
    if "unsure_ads" in counts:
        yield "Unsure", _unsure_ads(counts["unsure_ads"], findings["unsure_ads"])
    if "ctr_rows" in counts:
        yield "CTR", f"{_out_of(counts['ctr_joined'], counts['ctr_rows'])} rows joined"
    if model := manifest["inputs"].get("ctr_model"):
        yield "CTR", f"rates from the model in {model}"
    yield from click_lines(manifest)
    if "bandit" in findings:
        tried = _out_of(counts.get("exploring_places", 0), counts.get("places", 0))
        yield "Bandit", f"rates from {findings['bandit']['answered']:,} answers; {tried} places try an uncertain ad"
    if "delivery" in findings:
        yield from delivery_lines(findings["delivery"], has_rates="ctr_sources" in counts)


def _unsure_ads(count: int, examples: list[dict[str, Any]]) -> str:
    named = ", ".join(f"{ad['ad_id']} ({ad['product'] or 'no guess'})" for ad in examples)
    more = f" and {count - len(examples):,} more" if count > len(examples) else ""
    return (
        f"{counted(count, 'ad')} may be taken for the wrong product: {named}{more}. "
        "To settle one, write what it sells in its `category` cell"
    )


def _out_of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({share(part, whole)})" if whole else "")
