# What monitoring scripts read from condor_status and condor_version.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

condor_version | grep -E '^\$CondorVersion: 2[0-9]\.[0-9]+\.[0-9]+ [0-9]{4}-[0-9]{2}-[0-9]{2} .*\$$'
condor_version | grep -E '^\$CondorPlatform: [A-Za-z0-9_]+-.* \$$'
test "$(condor_status -schedd -af CondorVersion CondorPlatform)" = "$(condor_version | xargs)"

condor_submit job.sub
await '2|5|1' rows condor_q -af JobStatus
await 'slot1_1@big 1.0' condor_status -constraint 'Activity == "Busy"' -af Name JobId
await '1 1 1 3' condor_status -schedd -af TotalRunningJobs TotalHeldJobs TotalIdleJobs TotalJobAds
test "$(condor_status -claimed -af RemoteUser)" = "$(condor_q 1.0 -af User)"
test "$(rows condor_status slot1@small -af Name)" = 'slot1@small'
test "$(rows condor_status slot1@big -af TotalSlotCpus)" = 4
test "$(rows condor_status -sort TotalMemory -constraint PartitionableSlot -af Machine)" = 'small|big'
test "$(condor_status slot1@small -format '%s:' Machine -format '%.1f\n' 'Memory / 1024.0')" = 'small:0.5'
await 'big 3|small 1' rows condor_status -compact -af Machine Cpus
condor_status -compact | grep -E '^big +\S+ +1 +4 +2\.00 +3 '
condor_status -json slot1@small | python3 -c 'import json, sys; assert json.load(sys.stdin)[0]["Memory"] == 512'
test "$(status condor_status slot1_9@big) $(wc -c <said)" = '0 0'
test "$(status condor_status -constraint false) $(wc -c <said)" = '0 0'
test "$(condor_status slot1@small -af 'LoadAvg >= 0 && TotalLoadAvg >= 0 && KeyboardIdle >= 0 && Disk > 0' \
    'MyCurrentTime > 0 && LastHeardFrom > 0 && DaemonStartTime > 0' 'isString(MyAddress)')" = 'true true true'
test "$(condor_status -any -af MyType | sort -u | grep -cxE 'Machine|Scheduler|Negotiator|Collector|Submitter')" = 5
