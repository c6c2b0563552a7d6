"""What `inspect` shows for a bundle of several models."""

from collections.abc import Iterator

from delegatebench.commands.inspect import BundleListing
from delegatebench.reports.blocks import Block, Heading, Table
from delegatebench.reports.units import count, scaled


def blocks(report: BundleListing) -> Iterator[Block]:
    yield Heading.of(report.path, f"a bundle of {count(len(report.models), 'model')}", level=1)
    yield Table(
        ["Give any command one of", ">Size"], [[m.path, scaled(m.size_bytes, "B")] for m in report.models]
    )


def rows(report: BundleListing) -> Iterator[dict[str, object]]:
    return ({"model": model.path, "size_bytes": model.size_bytes} for model in report.models)
