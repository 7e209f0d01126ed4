"""Jobs' files on the submit side. `service` is the daemon's side; `work` and `logs` may run in a worker."""
