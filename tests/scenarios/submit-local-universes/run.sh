# Local and scheduler jobs run in place on the submit machine, need no slot, and obey policy and their START limit.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
rows() { "$@" | paste -sd'|'; }

mkdir place
for universe in local scheduler; do condor_submit kind=$universe job.sub; done
for universe in local scheduler; do
    condor_wait -wait 60 place/$universe.log
    test "$(events place/$universe.log)" = '000 001 005'
    grep -F '(return value 4)' place/$universe.log
    test "$(xargs <place/$universe.out)" = "$PWD/place two words blue"
done
await '12 4 4 1' condor_history 1 -af JobUniverse JobStatus ExitCode NumJobStarts
await '7 4 4 1' condor_history 2 -af JobUniverse JobStatus ExitCode NumJobStarts

# START_LOCAL_UNIVERSE lets one run at a time.
condor_submit gated.sub -queue 2
await '2|1' rows condor_q 3 -af JobStatus
await 1 condor_status -schedd -af TotalLocalJobsRunning
test "$(condor_q 3.0 -af RemoteHost)" = undefined
condor_rm 3.0
await 2 condor_q 3.1 -af JobStatus
condor_hold 3.1
await 1 grep -c '^012 ' 3.1.log
condor_release 3.1
await 2 grep -c '^001 ' 3.1.log
touch go
await '4 2' condor_history 3.1 -af JobStatus NumJobStarts
test "$(events 3.0.log)" = '000 001 004 009'
test "$(events 3.1.log)" = '000 001 004 012 013 001 005'

condor_submit kind=scheduler 'on_exit_hold=ExitCode == 4' job.sub
await '5 3' condor_q 4 -af JobStatus HoldReasonCode

# Their requirements count too, and policy finds them running.
condor_submit requirements=false gated.sub -queue 1
rm go
condor_submit 'periodic_hold=JobStatus == 2' gated.sub -queue 1
await '000 001 004 012' events 6.0.log
test "$(condor_q 5 -af JobStatus NumJobStarts)" = '1 0'
