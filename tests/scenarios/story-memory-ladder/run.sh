# A common recipe: a job that fails is held, asks for twice the memory when it is released, and gives up after three tries.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
status() { "$@" >said 2>&1 && echo 0 || echo $?; }

condor_submit needs=512 job.sub
condor_submit needs=9000 job.sub

condor_wait -wait 60 1.log
test "$(events 1.log)" = '000 001 012 013 001 012 013 001 005'
test "$(xargs <1.trace)" = '128 256 512'
await '0 3 2 512' condor_history 1 -af ExitCode NumJobStarts NumHolds MemoryProvisioned

await '5 3 512 MB was not enough' condor_q 2 -af JobStatus NumJobStarts HoldReason
condor_q -hold | grep -E '^ +2\.0 .* 512 MB was not enough'
test "$(status condor_wait -wait 1 2.log)" = 1
