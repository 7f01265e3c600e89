"""Conventional names of columns, arrays and numbers in file names, and the roles that they imply."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from corecalc.data.readers.error_context import sanitize_name

CONFIGURATION_PATTERN = r"cfg|cnfg|conf|config|configuration|traj|trajectory"
SOURCE_PATTERN = r"[txyzin]?_?(?:src|source)(?:_?(?:[txyz]|time|pos|id))?|hit"
ROLE_PATTERNS = {
    "time": r"t|time|times|timeslice|timeslices|slice|tau|τ|x0|x4|x|nt|it|dt|ta|at|zeit",
    "sample": rf"(i|n)?({CONFIGURATION_PATTERN}|sample|meas|measurement|sweep|bin"
    r"|boot|bootstrap|jack|jackknife)s?(id|no|nr|num|number|idx|index|list)?|id|idx|index|no|nr|gaugename",
    "replica": r"r|rep|replica|replicum|stream|series|chain|run",
    "channel": r"channel|chan|tag|key|op|operator|gamma|mom|momentum|p[xyz2]?|psq|n[xyz]|smearing|tsep"
    rf"|{SOURCE_PATTERN}|snk|sink|kappa",
    "weight": r"(re|rw)?weight(s|ing)?(factors?)?\d?|(rw|rew|rwt)(f|factors?)?\d?|wgt|wght",
    "error": r"(\w*(err|error|errors|sdev|stdev|stddev|sigma|uncertainty)(c|ct|corr)?"
    r"|d(c|ct|y|corr)|sd|std|sem|se|σ)",
    "imaginary": r"(im|imag|imaginary)(part|c|ct|corr)?|(c|ct|corr|value)(im|imag)",
    "value": r"(re|real)(part|c|ct|corr)?|(c|ct|corr|value)(re|real)?|correlator|y|val|values|data"
    r"|(c|ct|corr)?(mean|means|avg|average)",
    "covariance": r"cov|covar|covariance|covmat|covariancematrix",
}
# Matches the names of attributes that identify a correlator.
ATTRIBUTE_PATTERN = re.compile(r"gamma|mom|smear|operator|channel|baryon|^(name|label|p)$", re.IGNORECASE)
MAX_ATTRIBUTE_LENGTH = 40  # Longer values are free text, and would not fit in a list of keys.


def infer_role(name: str) -> str | None:
    normalized = re.sub(r"\[.*\]|[\W_]", "", name[:80].lower())
    return next((role for role, pattern in ROLE_PATTERNS.items() if re.fullmatch(pattern, normalized)), None)


def infer_prefix_role(text: str) -> str | None:
    """Return the role of the last word of `text`, such as "cfg" in "pion_cfg"."""
    words = re.findall(r"[^\W\d_]+", text)
    return infer_role(words[-1]) if words else None


def format_attributes(attributes: Iterable[tuple[str, Any]]) -> list[str]:
    """Return labels such as ["Gamma5", "p = 0 0 0"] for the (name, value) `attributes` that identify a correlator."""
    labels = []
    for name, value in attributes:
        if not ATTRIBUTE_PATTERN.search(name) or name.endswith("mom_num") or np.size(value) > MAX_ATTRIBUTE_LENGTH:
            continue
        text = " ".join(" ".join(map(_format_scalar, np.ravel(value).tolist())).split())
        if not 0 < len(text) <= MAX_ATTRIBUTE_LENGTH:
            continue
        is_momentum = re.fullmatch(r"p|(sink_|snk_)?mom(entum)?", name, re.IGNORECASE)
        labels.append(text if text[0].isalpha() else f"{'p' if is_momentum else name} = {text}")
    return labels


def _format_scalar(value: Any) -> str:
    if isinstance(value, bytes | str):
        return value.decode(errors="replace") if isinstance(value, bytes) else sanitize_name(value)
    return f"{value:g}" if isinstance(value, int | float) else ""
