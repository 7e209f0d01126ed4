# A licensed program saves checkpoints, is paused by its machine, and outlives a restart of the schedd.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit job.sub
await '000 001 010 011' events job.log
await 2 grep -sc . steps
condor_submit executable=/bin/true 'concurrency_limits_expr=strcat("sol", "ver")' log=next.log -queue 1

condor_restart -fast -daemon schedd
await 1 grep -c '^023 ' job.log
test "$(condor_q 2 -af JobStatus)" = 1
touch go
condor_wait -wait 60 job.log
condor_wait -wait 60 next.log
test "$(events job.log)" = '000 001 010 011 022 023 005'
test "$(xargs <steps)" = 'first second'
await '0 1' condor_history 1 -af ExitCode TotalSuspensions
