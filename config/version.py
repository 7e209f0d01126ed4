"""The release of HTCondor whose languages and tools Roost follows."""

HTCONDOR_VERSION = (23, 9, 6)
