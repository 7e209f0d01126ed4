# The ways in which scripts wait for jobs and then ask the history about them.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

test "$(condor_submit -terse -batch-name sweep job.sub)" = '1.0 - 1.3'
condor_wait -wait 60 -status job.log >waited
test "$(grep -c ' submitted$' waited) $(grep -c ' completed$' waited)" = '4 4'
grep -q '^006 ' job.log
test "$(tail -1 waited)" = 'All jobs done.'
test "$(condor_wait -echo job.log 1.2 | grep -c 'return value 2')" = 1
await '3|2|1|0' rows condor_history -af ProcId

test "$(rows condor_history -forwards -af ProcId)" = '0|1|2|3'
test "$(rows condor_history -match 2 -af:j ExitCode)" = '1.3 3|1.2 2'
test "$(condor_history -limit 0 -af ProcId | wc -l)" = 4
test "$(rows condor_history -since 1.1 -af ProcId)" = '3|2'
test "$(rows condor_history -since 'ExitCode == 2' -af ProcId)" = 3
test "$(condor_history -completedsince 1 "$(id -un)" -af ProcId | wc -l)" = 4
test "$(condor_history 1.2 -format '%d.' ClusterId -format '%d ' ProcId -format '%s\n' JobBatchName)" = '1.2 sweep'
test "$(condor_history 1.2 -af:l, ExitCode JobBatchName)" = 'ExitCode = 2, JobBatchName = sweep'
test "$(condor_history 1.1 -long -attributes ExitCode,JobStatus | xargs)" = 'ExitCode = 1 JobStatus = 4'
condor_history -json -limit 2 | python3 -c 'import json, sys; assert [j["ProcId"] for j in json.load(sys.stdin)] == [3, 2]'
condor_history 1.0 -xml | grep -F '<a n="ExitCode"><i>0</i></a>'
test "$(condor_history -userlog job.log -af ProcId | sort | xargs)" = '0 1 2 3'
test "$(status condor_history 9 -af ProcId) $(wc -c <said)" = '0 0'
test "$(status condor_history -constraint 'ExitCode ==')" = 1

for fact in 'QDate <= JobStartDate' 'JobStartDate <= CompletionDate' 'RemoteWallClockTime >= 0' 'RemoteUserCpu >= 0' \
    'JobCurrentStartDate == JobStartDate' 'LastJobStatus == 2' 'CommittedTime >= 0' \
    'MemoryUsage >= 0' 'JobFinishedHookDone > 0' 'regexp("^slot1_1@", LastRemoteHost)' 'RemoteHost =?= undefined'; do
    echo "$fact"
done >facts
test "$(xargs -d'\n' condor_history 1.0 -af <facts | xargs -n1 | sort -u)" = true
