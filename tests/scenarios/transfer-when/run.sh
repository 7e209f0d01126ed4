# ON_EXIT_OR_EVICT carries files over an eviction and ON_EXIT does not. ON_SUCCESS returns no files of a failed job.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
status() { "$@" >said 2>&1 && echo 0 || echo $?; }

condor_submit when=ON_EXIT_OR_EVICT here="$PWD" resume.sub
condor_submit when=ON_EXIT here="$PWD" resume.sub
condor_submit code=0 success.sub
condor_submit code=2 success.sub

for job in 1 2; do await fresh cat $job.trace; done
condor_vacate_job 1 2
for job in 1 2; do condor_wait -wait 60 $job.log; done
test "$(xargs <1.trace)" = 'fresh resumed'
test "$(xargs <2.trace)" = 'fresh fresh'
test "$(events 1.log)" = '000 001 004 001 005'

for job in 3 4; do condor_wait -wait 60 $job.log; done
test "$(cat 3.out 3.result | xargs)" = 'said made'
test ! -e 4.result
await '4 2' condor_history 4 -af JobStatus ExitCode

test "$(status condor_submit when=ON_EXIT_OR_EVICT transfer=IF_NEEDED resume.sub)" = 1
test "$(status condor_submit when=ON_EXIT transfer=NO resume.sub)" = 1
