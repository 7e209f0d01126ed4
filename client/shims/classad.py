"""What `import classad` finds under `roost exec`."""

from _roost_bindings import alias_module  # type: ignore[import-not-found]

alias_module(__name__, "classad1")
