"""How a job's program is run: as a plain process, or in a container by Apptainer or Docker."""
