"""`roost report`: what ended jobs used. `page.py` and `svg.py` also serve the report of `roost simulate`."""
