"""What to export, and where."""

from dataclasses import dataclass

from matching.errors import InputError


@dataclass(frozen=True)
class ExportSettings:
    out: str
    """The file to write, or a folder for `json`: a local path, s3:// or gs://."""
    format: str | None = None
    """json (for your site), csv, xlsx, jsonl, sqlite, gam, prebid or advertiser; by default --out's ending decides."""
    table: str | None = None
    """For csv and jsonl: any table of the run that has no ids of people, such as results; by default assignments."""
    advertiser: str | None = None
    """With --format advertiser: whose results to show, by the name in the ads file."""
    force: bool = False
    """Replace an earlier export even if this run gives no page an ad."""

    def __post_init__(self) -> None:
        if not self.out.strip():
            raise InputError("--out is empty. Name a file.")
