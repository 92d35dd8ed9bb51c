"""The report as GitHub Actions shows it on a pull request."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from _tool_doctor.cli import annotation
from _tool_doctor.verifier.claim import claim
from _tool_doctor.verifier.verdict import Verification

MAX_ERRORS = 10  # GitHub shows no more for one step


def workflow_commands(verification: Verification) -> Iterator[str]:
    """Yield GitHub Actions annotations: errors for the first new failures, warnings for doubts."""
    new = [(each.job, found) for each in verification.outcomes for found in each.found.new]
    for job, found in new[:MAX_ERRORS]:
        file = found.file and posixpath.normpath(f"{job.project}/{found.file}")
        title = f"New {job.name} failure: {found.id}"
        yield annotation("error", found.reason or "failed", file=file, line=found.line, title=title)
    for doubt in verification.doubts:
        yield annotation("warning", doubt.why, title="Not verified")
    for outcome in verification.outcomes:
        for why in outcome.found.doubts:
            yield annotation("warning", why, title=f"Not verified: {outcome.job.command}")


def job_summary(verification: Verification) -> str:
    """Return the verdict and the claim as Markdown, for the summary of a GitHub job."""
    return f"### Verification: {verification.verdict}\n\n{claim(verification)}\n"
