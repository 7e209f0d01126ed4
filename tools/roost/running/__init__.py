"""The parts of `roost run`: `watch` follows the jobs to their end, and `progress` shows how far they are."""
