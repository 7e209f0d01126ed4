# condor_suspend, condor_continue and condor_vacate_job act on running jobs only, and say what they did.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
status() { "$@" >said 2>&1 && echo 0 || echo $?; }

says() { test "$(status "${@:3}")" = "$1"; test "$(grep . said)" = "$2"; }
state() { cut -d' ' -f3 "/proc/$(tail -1 pids)/stat"; }

condor_submit job.sub
condor_submit requirements=false job.sub
await 1 grep -sc . pids
await '000 001' events 1.log

says 0 'Job 1.0 suspended' condor_suspend 1.0
await T state
await '7 1' condor_q 1 -af JobStatus TotalSuspensions
await Suspended condor_status -constraint DynamicSlot -af Activity
condor_q -nobatch | grep -E '^ +1\.0 .* S '
condor_q -totals | grep -F '1 idle, 0 running, 0 held, 1 suspended'
says 1 'Job 1.0 not running to be suspended' condor_suspend 1.0
says 1 'Job 2.0 not running to be suspended' condor_suspend 2.0
says 0 'All jobs in cluster 1 have been continued' condor_continue 1
await S state
await 2 condor_q 1 -af JobStatus
says 1 'Job 1.0 not running to be continued' condor_continue 1.0

says 1 'Job 2.0 not running to be vacated' condor_vacate_job 2.0
says 0 'Job 1.0 vacated' condor_vacate_job 1.0
await '000 001 010 011 004 001' events 1.log
says 0 'Job 1.0 fast-vacated' condor_vacate_job -fast 1.0
await '000 001 010 011 004 001 004 001' events 1.log
await '3 true' condor_q 1 -af NumShadowStarts 'LastVacateTime > 0'
says 0 'All jobs matching constraint (ClusterId == 2) have been held' condor_hold -constraint 'ClusterId == 2'
says 0 "All jobs of user \"$(id -un)\" have been released" condor_release "$(id -un)"
says 0 'All jobs have been marked for removal' condor_rm -all
