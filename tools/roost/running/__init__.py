"""The parts of `roost run`: `monitor` follows the jobs to their end, and `progress` displays that."""
