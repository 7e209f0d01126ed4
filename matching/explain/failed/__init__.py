"""Why a job's runs failed."""
