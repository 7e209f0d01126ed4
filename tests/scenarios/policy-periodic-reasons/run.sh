# Periodic policy, the job's and the pool's, on idle and running jobs: reasons, codes and the order of events.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit 'periodic_hold=JobStatus == 2 && NumJobStarts > 0' job.sub
condor_submit 'periodic_remove=JobStatus == 2 && NumJobStarts > 0' job.sub
condor_submit 'periodic_hold=NumHolds =?= undefined' 'periodic_release=HoldReasonCode == 3' requirements=false job.sub
condor_submit 'MY.Fate="hold"' job.sub
condor_submit 'MY.Fate="remove"' requirements=false job.sub
condor_submit 'MY.Fate="named"' requirements=false job.sub
condor_submit hold=true periodic_release=true requirements=false job.sub
condor_submit requirements=false periodic_release=true job.sub
condor_hold 8

await '5 3 0' condor_q 1 -af JobStatus HoldReasonCode HoldReasonSubCode
test "$(condor_q 1 -af HoldReason)" = \
    "The job attribute PeriodicHold expression 'JobStatus == 2 && NumJobStarts > 0' evaluated to TRUE"
await '000 001 012' events 1.log
await "The job attribute PeriodicRemove expression 'JobStatus == 2 && NumJobStarts > 0' evaluated to TRUE" \
    condor_history 2 -af RemoveReason
await '000 001 009' events 2.log
await '000 012 013' events 3.log
test "$(condor_q 3 -af JobStatus LastHoldReasonCode ReleaseReason)" = \
    "1 3 The job attribute PeriodicRelease expression 'HoldReasonCode == 3' evaluated to TRUE"

await '26 41 no room for cluster 4' condor_q 4 -af HoldReasonCode HoldReasonSubCode HoldReason
await '000 001 012' events 4.log
await "The system macro SYSTEM_PERIODIC_REMOVE expression 'Fate =?= \"remove\"' evaluated to TRUE" \
    condor_history 5 -af RemoveReason
await '26 over quota' condor_q 6 -af HoldReasonCode HoldReason
condor_qedit 6 Fate '"release"'
await '000 012 013' events 6.log

# Policy undoes a hold made at submission, but not one made with condor_hold.
await '1 1 1' condor_q 7 -af JobStatus NumHolds NumHoldsByReason.SubmittedOnHold
test "$(condor_q 8 -af JobStatus HoldReasonCode)" = '5 1'
