"""The machine as the pool sees it: its hardware, its slots and their ads."""
