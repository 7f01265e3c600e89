"""A session's uploads and downloads in transit."""

from dataclasses import dataclass, field
from typing import NamedTuple

from corecalc.config import Analysis
from corecalc.data.readers import File


class Download(NamedTuple):
    token: str
    name: str
    content: bytes


@dataclass
class FileTransfers:
    pending_files: dict[int, File] = field(default_factory=dict)  # by index in the upload
    rejected_files: tuple[File, ...] = ()  # kept for a retry with a corrected layout
    retry_settings: Analysis = field(default_factory=Analysis)  # holds that layout
    download: Download | None = None

    def pop_upload(self, count: int) -> list[File]:
        """Clear the pending files. Return them in order if exactly `count` have arrived, and otherwise []."""
        files, self.pending_files = self.pending_files, {}
        return [files[index] for index in range(count)] if 0 < count == len(files) == max(files) + 1 else []
