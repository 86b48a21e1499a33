"""The `report` command: summarize visit logs as an HTML page or as JSON."""

import argparse
import json
import logging
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from agecam.analytics.log_reader import read_logs
from agecam.analytics.opening_hours import OPENING_HOURS_EXAMPLE, OpeningHours
from agecam.analytics.report_options import RELATIVE_PERIODS, ReportOptions, parse_period
from agecam.analytics.report_statistics import compute_report_statistics
from agecam.analytics.visit_statistics import ReportStatistics
from agecam.cli.arguments import parse_output_path
from agecam.sinks.files import validate_distinct_paths, validate_paths_absent, write_file

_MAX_WARNING_COUNT = 20

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "log_paths", nargs="+", type=Path, metavar="VISITS", help="visit logs, or saved --events"
    )
    parser.add_argument("--title", default="", help="the page's heading")
    parser.add_argument(
        "--from",
        dest="first_day",
        type=lambda text: _parse_period_argument(text)[0],
        metavar="DATE",
        help=f"the first day: a date such as 2027-01-31, or {', '.join(RELATIVE_PERIODS)}",
    )
    parser.add_argument(
        "--to",
        dest="last_day",
        type=lambda text: _parse_period_argument(text)[1],
        metavar="DATE",
        help="the last day, which is included (default: the last record)",
    )
    parser.add_argument(
        "--opening-hours",
        type=_parse_opening_hours_argument,
        metavar="HOURS",
        help=f'report gaps only within these hours, such as "{OPENING_HOURS_EXAMPLE}"',
    )
    output_group = parser.add_mutually_exclusive_group()
    output_group.add_argument(
        "--out",
        type=parse_output_path,
        metavar="FILE",
        help="the page (default: the first log's name with .html)",
    )
    output_group.add_argument(
        "--json", action="store_true", help="print the statistics instead of writing a page"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace a page that agecam did not write"
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Write or print the report, and return the exit code."""
    # Importing Jinja here keeps it out of the other commands' startup time.
    from agecam.analytics.report_page import is_generated_report, render_report_page

    log_paths: list[Path] = arguments.log_paths
    options = ReportOptions(
        arguments.title, arguments.first_day, arguments.last_day, arguments.opening_hours
    )
    if options.first_day and options.last_day and options.first_day > options.last_day:
        arguments.fail(f"--from {options.first_day} is after --to {options.last_day}")
    if arguments.json:
        print(json.dumps(_compute_statistics(log_paths, options)))
        return 0

    page_path = arguments.out or log_paths[0].parent / f"{log_paths[0].stem}.html"
    if page_path.suffix.lower() not in (".html", ".htm"):
        arguments.fail(f"--out must end in .html; got {page_path}")
    validate_distinct_paths([page_path], log_paths)
    may_replace = arguments.overwrite or is_generated_report(page_path)
    if not may_replace:
        validate_paths_absent([page_path])

    statistics = _compute_statistics(log_paths, options)
    write_file(page_path, render_report_page(statistics), "replace" if may_replace else "refuse")
    logger.info("Saved %s, with %d visits", page_path, statistics["visits"])
    return 0


def _compute_statistics(log_paths: Sequence[Path], options: ReportOptions) -> ReportStatistics:
    """Read the logs, warn about the rows that are skipped, and return the statistics."""
    records = read_logs(log_paths)
    for message in records.damaged_rows[:_MAX_WARNING_COUNT]:
        logger.warning("%s. This damaged row is left out.", message)
    if len(records.damaged_rows) > _MAX_WARNING_COUNT:
        logger.warning("%d damaged rows are left out in total.", len(records.damaged_rows))
    if records.duplicate_count:
        logger.info("%d visits are in more than one log, and count once.", records.duplicate_count)
    statistics = compute_report_statistics(records, options)
    for day in statistics["isolated_dates"]:
        logger.warning("One visit is dated %s, months from any other. Check its year.", day)
    return statistics


def _parse_period_argument(text: str) -> tuple[date, date]:
    try:
        return parse_period(text, date.today())
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _parse_opening_hours_argument(text: str) -> OpeningHours:
    try:
        return OpeningHours.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
