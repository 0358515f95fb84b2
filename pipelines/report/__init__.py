"""One self-contained page of a run's results."""

from pipelines.report.page import write_report

__all__ = ["write_report"]
