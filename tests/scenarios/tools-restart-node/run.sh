# Restarting the startd sends its job back to the queue, and the job runs again when the node returns.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit job.sub
await '000 001' events job.log
test "$(condor_restart -daemon startd)" = 'Sent "Restart" command to local startd'
await '000 001 004 001' events job.log
touch go
condor_wait -wait 60 job.log
await '4 2' condor_history 1 -af JobStatus NumJobStarts
