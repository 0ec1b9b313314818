"""Prints a JUnit report as lines of `OUTCOME NAME`, with the reason after each skip."""

import sys
from xml.etree import ElementTree


def describe(case: ElementTree.Element) -> str:
    name = f"{case.get('classname')}: {case.get('name')}"
    if case.find("failure") is not None or case.find("error") is not None:
        return f"failed {name}"
    if (skip := case.find("skipped")) is not None:
        return f"skipped {name} ({skip.get('message') or skip.text})"
    return f"passed {name}"


if __name__ == "__main__":
    for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
        print(" ".join(describe(case).split()))
