"""The collector: the current ads of machines and daemons, and the pool's clock."""
