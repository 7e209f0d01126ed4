# A machine holds a job that outgrows its memory, and KILL ends one that ignores its eviction.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit hog.sub
condor_submit stubborn.sub

await '5 21 102' condor_q 1 -af JobStatus HoldReasonCode HoldReasonSubCode
condor_q 1 -af HoldReason | grep -E '^Error from slot1_[12]@.*: used over 32 MB$'
await true condor_q 1 -af 'MemoryUsage > 32 && ResidentSetSize_RAW > 32000 && DiskUsage_RAW > 0'
await '000 001 021 004 012' events hog.log
grep -E '^\s+[0-9]+  -  MemoryUsage of job \(MB\)' hog.log

condor_wait -wait 60 stubborn.log
test "$(events stubborn.log)" = '000 001 004 001 005'
test "$(xargs <trace)" = 'started warned started'
