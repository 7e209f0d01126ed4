"""What every other folder may use: errors for users, text files, atomic writes and the version."""
