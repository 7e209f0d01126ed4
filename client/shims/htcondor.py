"""What `import htcondor` finds under `roost exec`."""

from _roost_bindings import fill_package  # type: ignore[import-not-found]

fill_package(__name__, "htcondor1")
