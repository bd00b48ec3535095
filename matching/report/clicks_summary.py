"""The summary's lines on what was learnt from clicks."""

from collections.abc import Iterator
from typing import Any

from matching.serving.wording import counted

_LEFT_OUT = {
    "error": "answered with an error",
    "not_get_or_post": "neither GET nor POST",
    "prefetch": "prefetched",
    "crawler": "by crawlers",
    "outside_dates": "outside the dates",
    "other_site": "of other sites",
    "malformed": "malformed",
    "unknown_ad": "of ads that are not in --ads",
    "repeated": "repeated",
    "robot_behaviour": "by users who behave like robots",
    "double_click": "double clicks",
    "click_without_impression": "clicks without an impression",
}


def click_lines(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    counts = manifest["counts"]
    if clicks := counts.get("clicks"):
        text = f"{clicks['clicks']:,} on {clicks['impressions']:,} impressions"
        text += f" ({clicks['clicks'] / clicks['impressions']:.2%})"
        if clicks["unknown_ad"]:
            text += f"; left out: {counted(clicks['unknown_ad'], 'row')} with an id that is not in --ads"
            text += f", such as {example!r}" if (example := manifest["findings"].get("unknown_ad")) else ""
        if clicks["unknown_page"]:
            text += f"; {clicks['unknown_page']:,} rows on other pages count only for their ad"
        yield "Clicks", text
    if events := "; ".join(_ad_events(counts)):
        yield "Ad events", events
    if holdout := manifest["findings"].get("holdout"):
        yield "Holdout", lift_in_words(holdout)
    if verdict := contest_verdict(manifest):
        yield "Model", verdict


def _ad_events(counts: dict[str, Any]) -> Iterator[str]:
    if used := counts.get("ad_events"):
        yield f"{counted(used['impressions'], 'impression')} and {counted(used.get('clicks', 0), 'click')} in the logs"
    if dropped := counts.get("dropped_ad_events"):
        reasons = ", ".join(f"{dropped[name]:,} {words}" for name, words in _LEFT_OUT.items() if name in dropped)
        yield f"{sum(dropped.values()):,} left out: {reasons}"


def lift_in_words(holdout: dict[str, Any]) -> str:
    """From the fields of a `Lift`."""
    arms = ", ".join(
        f"{arm} ads {counted(holdout[f'{arm}_clicks'], 'click')} on {holdout[f'{arm}_impressions']:,} impressions"
        for arm in ("matched", "random")
    )
    if holdout["lift"] is None:
        return f"{arms}; about {holdout['impressions_needed']:,} more impressions are needed to tell the lift"
    interval = f"95% interval {holdout['low']:+.0%} to {holdout['high']:+.0%}"
    return f"{arms}; the lift in click rate is {holdout['lift']:+.0%} ({interval})"


def contest_verdict(manifest: dict[str, Any]) -> str | None:
    """How the model fared against the counts, if there was a contest."""
    contest = manifest["findings"].get("clicks", {})
    if "log_loss" not in contest:
        return None
    losses, serves = contest["log_loss"], contest["serves"]
    outcome = f"takes over for {' and '.join(serves)}" if serves else "is not clearly better, so the counts stay"
    by_segment = f" ({losses['segments']:.5f} by segment)" if "segments" in losses else ""
    return (
        f"{contest['model']} {outcome}: log loss {losses['pages']:.5f}{by_segment} against the counts' "
        f"{losses['counts']:.5f}, on the latest {contest['held_out_impressions']:,} impressions"
    )
