"""What runs first in each container of the Compose pool: `python -m roost.tools.container SERVICE`."""
