# What on_exit_hold, on_exit_remove and the retry commands make of an exit: reasons, codes and the order of events.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit code=3 'on_exit_hold=ExitCode != 0' job.sub
condor_submit code=7 'on_exit_hold=ExitCode != 0' 'on_exit_hold_reason=strcat("gave ", ExitCode)' \
    'on_exit_hold_subcode=ExitCode * 2' job.sub
condor_submit code=0 'on_exit_remove=NumJobStarts >= 2' job.sub
condor_submit code=5 max_retries=1 job.sub
condor_submit code=5 max_retries=3 success_exit_code=5 job.sub
condor_submit code=9 max_retries=3 retry_until=9 job.sub
condor_submit code=kill 'on_exit_hold=ExitBySignal' job.sub

await '5 3 0 3 1' condor_q 1 -af JobStatus HoldReasonCode HoldReasonSubCode ExitCode NumHolds
test "$(condor_q 1 -af HoldReason)" = "The job attribute OnExitHold expression 'ExitCode != 0' evaluated to TRUE"
await '000 001 012' events 1.log
test "$(cat 1.out)" = 'leaving with 3'
await '3 14 gave 7' condor_q 2 -af HoldReasonCode HoldReasonSubCode HoldReason
await 1 grep -c 'Code 3 Subcode 14' 2.log
test "$(condor_q 2 -af NumHoldsByReason.JobPolicy)" = 1

await '4 2 2' condor_history 3 -af JobStatus NumJobStarts NumJobCompletions
test "$(events 3.log)" = '000 001 004 001 005'
grep -F 'Job terminated and was requeued' 3.log
grep -F "The job attribute OnExitRemove expression 'NumJobStarts >= 2' evaluated to FALSE" 3.log
await '4 5 2' condor_history 4 -af JobStatus ExitCode NumJobStarts
await '4 5 1' condor_history 5 -af JobStatus ExitCode NumJobStarts
await '4 9 1' condor_history 6 -af JobStatus ExitCode NumJobStarts
await '5 true 9' condor_q 7 -af JobStatus ExitBySignal ExitSignal

# The usual repair: change the job, and let it go again.
condor_qedit 1 OnExitHold false
condor_release 1
await '4 2 3' condor_history 1 -af JobStatus NumJobStarts LastHoldReasonCode
test "$(events 1.log)" = '000 001 012 013 001 005'
