"""The table of resources that closes an evicted or terminated event.

The row for a resource R shows the details RUsage, RequestR, R (what was allocated) and AssignedR.
"""

from typing import Any

HEADING = "\tPartitionable Resources :"
_UNITS = {
    "Memory": " (MB)",
    "Disk": " (KB)",
    "TimeExecute": " (s)",
    "TimeSlotBusy": " (s)",
}
_COLUMNS = (("Usage", "{}Usage", 8), ("Request", "Request{}", 8), ("Allocated", "{}", 9))
_LABEL_WIDTH = 20


def format_table(details: dict[str, Any]) -> list[str]:
    names = sorted(
        {
            key.removeprefix("Request").removesuffix("Usage")
            for key, value in details.items()
            if not isinstance(value, str) and (key.startswith("Request") or key.endswith("Usage"))
        }
    )
    if not names:
        return []
    columns = [
        _column(title, [details.get(key.format(name)) for name in names], width)
        for title, key, width in _COLUMNS
    ]
    assigned = [f'"{ids}"' if (ids := details.get("Assigned" + name)) else "" for name in names]
    columns.append(["Assigned" if any(assigned) else "", *assigned])
    labels = [HEADING, *(f"\t   {name + _UNITS.get(name, ''):<{_LABEL_WIDTH}} :" for name in names)]
    return [" ".join(row) for row in zip(labels, *columns, strict=True)]


def _column(title: str, values: list[float | None], width: int) -> list[str]:
    """Right-aligned, with whole numbers lined up on the decimal point of any fractions."""
    padding = "   " if any(value and value % 1 for value in values) else ""
    cells = [
        "" if value is None else f"{value:.2f}" if value % 1 else f"{value:.0f}{padding}" for value in values
    ]
    width = max(width, *map(len, cells))
    return [cell.rjust(width) for cell in (title, *cells)]


def parse_table(lines: list[str]) -> dict[str, Any]:
    """`lines` starts at the heading. A cell may be blank, so cells are found by where their titles end."""
    heading = lines[0].partition(":")[2]
    details: dict[str, Any] = {}
    for line in lines[1:]:
        label, colon, cells = line.partition(" :")
        if not colon or not label.strip():
            break
        name, start = label.split()[0], 0
        for title, key, _ in _COLUMNS:
            end = heading.find(title) + len(title)
            cell, start = cells[start:end].strip(), end
            if cell.replace(".", "", 1).isdecimal():
                details[key.format(name)] = float(cell) if "." in cell else int(cell)
        if assigned := cells[start:].strip(' "'):
            details["Assigned" + name] = assigned
    return details
