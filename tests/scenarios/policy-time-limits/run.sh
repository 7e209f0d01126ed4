# allowed_*_duration holds a job that overruns, periodic_vacate requeues one, and leave_in_queue keeps one that is done.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit allowed_job_duration=2 job.sub
condor_submit allowed_execute_duration=2 job.sub
condor_submit 'leave_in_queue=Collected =!= true' seconds=0 job.sub
condor_submit 'periodic_vacate=NumShadowStarts == 1 && NumJobStarts == 1' job.sub

await '4 0' condor_q 3 -af JobStatus ExitCode
condor_wait -wait 60 3.log
test "$(condor_history 3 -af JobStatus)" = ''
condor_q -nobatch | grep -E '^ +3\.0 .* C '
condor_q -totals | grep -F '1 completed'
condor_qedit 3 Collected true
await 4 condor_history 3 -af JobStatus

await '5 46 0' condor_q 1 -af JobStatus HoldReasonCode HoldReasonSubCode
test "$(condor_q 1 -af HoldReason)" = 'The job exceeded allowed job duration of 00:02'
await '5 47 0' condor_q 2 -af JobStatus HoldReasonCode HoldReasonSubCode
test "$(condor_q 2 -af HoldReason)" = 'The job exceeded allowed execute duration of 00:02'
await '000 001 012' events 1.log
await '000 001 012' events 2.log
await true condor_q 4 -af 'NumJobStarts > 1'
grep -F "PeriodicVacate expression 'NumShadowStarts == 1 && NumJobStarts == 1' evaluated to TRUE" 4.log
