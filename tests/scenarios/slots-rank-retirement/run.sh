# A machine's RANK lets its owners' jobs displace a guest, once the guest's retirement time is over.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

slot() { condor_status -af State Activity CurrentRank; }

condor_submit gate=guest job.sub
await 'Claimed Busy 0.0' slot
condor_submit gate=owner 'MY.Group="owners"' job.sub
await 'Claimed Busy 10.0' slot
await '1 true' condor_q 1 -af JobStatus 'RemoteWallClockTime >= 3'
touch owner guest
condor_wait -wait 60 1.log
test "$(events 1.log) $(events 2.log)" = '000 001 004 001 005 000 001 005'

# This guest gives up the hour that it is offered, and so is evicted at once.
condor_submit gate=second 'MY.Group="friends"' max_job_retirement_time=0 job.sub
await '000 001' events 3.log
condor_submit gate=owner 'MY.Group="owners"' job.sub
condor_wait -wait 60 4.log
touch second
condor_wait -wait 60 3.log
test "$(events 3.log)" = '000 001 004 001 005'
