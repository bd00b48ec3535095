"""How the summary, the report, the exports and `explain` spell counts, dates, and the names that tables use."""

from datetime import date, datetime


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def share(part: float, whole: float) -> str:
    """0% means none and 100% means all."""
    rounded = f"{part / (whole or 1):.0%}"
    if 0 < part < whole:
        return {"0%": "<1%", "100%": ">99%"}.get(rounded, rounded)
    return rounded


_WORDS = {
    "outcome": {
        "paid": "A paying ad",
        "house": "A house ad",
        "paced": "Its ads are held to their goals or caps",
        "no_relevant_ad": "No ad is relevant enough",
        "no_eligible_ad": "Every relevant ad is excluded",
        "brand_safety": "Kept clear for brand safety",
        "blocklist": "On the blocklist",
        "restricted": "Not public",
        "too_few_users": "Seen by too few users",
        "too_little_text": "Too little text to match",
        "unread": "Its text cannot be judged",
    },
    "rule": {
        "paused": "is paused",
        "ended": "has ended",
        "not_started": "has not started",
        "capped": "is capped at 0",
        "negative_keyword": "has a negative keyword that is on the page",
        "blocked_category": "blocks the page’s category",
        "utility_page": "may not go on a legal or contact page",
        "blocklist": "may not go on a page of the blocklist",
        "restricted": "may not go on a page that is not public",
        "too_few_users": "may not go on a page that too few users saw",
        "brand_safety": "does not accept the page’s risks",
        "unread": "does not accept a page that could not be read",
        "banned": "is banned from the page",
        "outside_target": "is targeted at other pages",
        "own_bad_news": "would stand beside bad news about its advertiser",
        "size": "does not fit the page’s slots",
    },
    "drop": {
        "not_get": "Form posts, other methods",
        "error": "Errors, such as 404",
        "redirect_or_partial": "Redirects, partial content",
        "asset": "Images, scripts, files",
        "feed": "Feeds and sitemaps",
        "health_check": "Health checks",
        "api": "API calls",
        "prefetch": "Browser prefetches",
        "crawler": "Crawlers",
        "private": "Private pages",
        "excluded": "Pages that you excluded",
        "outside_dates": "Outside the chosen dates",
        "other_site": "Other sites",
        "robot_behaviour": "Users who behave like robots",
        "shared_address": "Crowds behind one address",
        "background_call": "Pages’ calls to themselves",
        "ad_event": "Ad impressions and clicks",
    },
    "ctr_source": {
        "page": "This ad on this page",
        "category": "This ad in this category",
        "ad": "This ad anywhere",
        "ad_mean": "The mean of this ad’s other rates",
        "similar_ads": "Ads in the same category",
        "model": "A CTR model",
        "bandit": "What the bandit has learnt",
        "overall": "The mean of all ads",
    },
}


def day(value: date | str) -> str:
    value = datetime.fromisoformat(value) if isinstance(value, str) else value
    return f"{value.day} {value:%B %Y}"


def words(name: str, kind: str) -> str:
    return _WORDS[kind].get(name) or name.replace("_", " ").capitalize()


_WORDING = {
    "blocklist": "on the blocklist",
    "brand_safety": "kept clear for brand safety",
    "restricted": "not public",
    "too_few_users": "seen by too few users",
    "too_little_text": "with too little text",
    "no_relevant_ad": "with no relevant ad",
    "no_eligible_ad": "where every relevant ad is excluded",
    "unread": "with a text that cannot be judged",
    "capped": "capped at 0",
    "not_started": "not started",
}


def breakdown(counts: dict[str, int]) -> str:
    largest_first = sorted(counts, key=lambda name: -counts[name])
    return ", ".join(f"{counts[name]:,} {_WORDING.get(name, name)}" for name in largest_first)
