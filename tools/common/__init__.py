"""What the commands share: their entry, flags, selection of jobs and saved ads."""
