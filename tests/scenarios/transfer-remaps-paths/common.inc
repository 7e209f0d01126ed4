executable = /bin/sh
transfer_executable = false
should_transfer_files = yes
log = jobs.log
