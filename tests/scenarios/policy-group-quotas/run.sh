# An accounting group gets its quota, and more only if it accepts the surplus that others leave.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

running() { condor_q -constraint 'JobStatus == 2' -af AcctGroup | sort | uniq -c | xargs; }

condor_submit group=group_physics job.sub -queue 5
await '2 group_physics' running
test "$(condor_q 1.0 -af AccountingGroup AcctGroup AcctGroupUser)" = 'group_physics.kim group_physics kim'
condor_submit group=group_biology job.sub -queue 8
await '6 group_biology 2 group_physics' running

await 2 sh -c "condor_userprio -negotiator -quotas | grep -cE '^group_(physics +2.00 +2.00 +no|biology +[0-9.]+ +0.50 +ByQuota) '"
await 6 grep -c '^001 (002' jobs.log
await 2 sh -c "condor_status -af RemoteGroup | grep -cx group_physics"
