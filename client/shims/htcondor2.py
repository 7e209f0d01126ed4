"""What `import htcondor2` finds under `roost exec`."""

from _roost_bindings import stand_in  # type: ignore[import-not-found]

stand_in(__name__, "htcondor2")
