# kill_sig warns a job that is removed, held or vacated, and job_max_vacate_time ends one that pays no heed.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
rows() { "$@" | paste -sd'|'; }

condor_submit job.sub
condor_submit kill_sig=SIGUSR1 job.sub
condor_submit kill_sig=14 job.sub
condor_submit kill_sig=SIGUSR1 remove_kill_sig=SIGUSR2 job.sub
condor_submit kill_sig=SIGHUP job_max_vacate_time=1 job.sub
condor_submit job.sub
test "$(rows condor_q 2 3 -af KillSig)" = 'SIGUSR1|SIGALRM'
for job in 1 2 3 4 5 6; do await ready head -qn1 $job.trace; done

condor_rm 1 4 5
condor_hold 2
condor_vacate_job 3
condor_vacate_job -fast 6
await 'ready TERM' xargs -a 1.trace
await 'ready USR1' xargs -a 2.trace
await 'ready ALRM ready' xargs -a 3.trace
await 'ready USR2' xargs -a 4.trace
await 3 condor_history 5 -af JobStatus
test "$(xargs -a 5.trace)" = 'ready HUP'
await 'ready ready' xargs -a 6.trace

await '000 001 004 009' events 1.log
await '000 001 004 012' events 2.log
await '000 001 004 001' events 3.log
