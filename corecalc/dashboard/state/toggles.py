"""Toggles that change several settings, and restore them when they are reverted."""

from typing import Any, NamedTuple

import msgspec

from corecalc.config import Analysis


def _revert_changes(before: Any, after: Any, current: Any, fallback: Any) -> Any:
    versions = before, after, current, fallback
    if current == after:
        return before
    if all(isinstance(version, dict) for version in versions):
        keys = before | current | fallback
        merged = {key: _revert_changes(*(version.get(key) for version in versions)) for key in keys}
        return {key: value for key, value in merged.items() if value is not None}
    if all(isinstance(version, msgspec.Struct) for version in versions):
        names = current.__struct_fields__
        return type(current)(**{name: _revert_changes(*(getattr(v, name) for v in versions)) for name in names})
    return fallback


class ToggleChange(NamedTuple):
    enabled: bool
    before: Analysis
    after: Analysis

    def revert_settings(self, current: Analysis, fallback: Analysis) -> Analysis:
        """Restore each setting in `current` to its value before the toggle, or to `fallback` if it was edited since."""
        return _revert_changes(self.before, self.after, current, fallback)
