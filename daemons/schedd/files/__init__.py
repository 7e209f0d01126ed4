"""Jobs' files on the submit side: transfers, the spool, checkpoints and writing user logs."""
