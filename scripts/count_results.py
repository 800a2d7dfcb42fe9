"""Prints one line of totals for JUnit reports. A report that is missing counts as one failure."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    skipped = case.find("skipped")
    if skipped is None:
        return "skipped" if case.get("status") == "disabled" else "passed"
    # CTest also reports as skipped a test whose program it could not find.
    could_not_run = case.get("status") == "notrun" and "SKIP_" not in skipped.get("message", "")
    return "failed" if could_not_run else "skipped"


def main(reports: list[str]) -> int:
    counts: Counter[str] = Counter()
    for report in map(Path, reports):
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
        if not cases:
            print(f"{report} is missing or holds no test")
        counts.update([outcome(case) for case in cases] or ["failed"])
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
