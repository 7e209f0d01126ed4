"""The classes of the Python API, which `roost.client` exports."""
