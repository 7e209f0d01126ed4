# max_idle lets a cluster's jobs into the queue as others start, and the log frames them with the cluster's own events.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
rows() { "$@" | paste -sd'|'; }

condor_submit job.sub | grep -F 'submitted to cluster 1.'
await '0 2|1 2|2 1|3 1' rows condor_q -af ProcId JobStatus
test "$(condor_q 1.3 -af TotalSubmitProcs JobMaterializeMaxIdle Word)" = '6 2 four'
condor_q | grep -E 'ID: 1 .* _ +2 +2 +6 1\.0-3$'
condor_q -factory | grep -E '^ +1\. .* 6 +4 +2 +2 +0 +4 Norm'
test "$(condor_q -factory -af ClusterId JobsPresent JobMaterializeNextProcId)" = '1 4 4'

touch go
await 1 grep -c '^036 ' job.log
test "$(head -c 17 job.log)" = '035 (001.-01.000)'
test "$(grep -c '^005 ' job.log)" = 6
grep -E 'Materialized 6 jobs from .* items\.\s+Complete' job.log
test "$(condor_history -af ProcId Word | sort | cut -d' ' -f2 | xargs)" = 'one two three four five six'

# Removing the cluster also removes the jobs that were yet to come.
rm go
condor_submit job.sub
await 4 grep -c '^000 (002' job.log
condor_rm 2
await 2 grep -c '^036 ' job.log
test "$(condor_q -af ProcId)" = ''
