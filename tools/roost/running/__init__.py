"""The parts of `roost run`: `monitor` follows the jobs, `progress` displays that, `advice` comes after."""
