"""The pool's processes: master, broker, collector, negotiator, schedd and startd."""
