# A draining machine lets its job finish and takes no other, until the drain is cancelled. A fast drain evicts.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
status() { "$@" >said 2>&1 && echo 0 || echo $?; }

machine=$(condor_status -af Name)
whole() { condor_status -constraint PartitionableSlot -af "$@"; }

condor_submit gate=first job.sub
await '000 001' events 1.log
condor_drain -reason 'new disks' "$machine" | grep -F 'Sent request to drain'
await 'true new disks' whole Draining DrainReason
await 'Claimed Retiring' condor_status -constraint DynamicSlot -af State Activity
test "$(whole State Activity)" = 'Drained Retiring'
test "$(status condor_drain "$machine")" = 1
condor_submit gate=second job.sub
touch first
await 'Drained Idle' condor_status -af State Activity
test "$(events 1.log) $(events 2.log)" = '000 001 005 000'

condor_drain -cancel "$machine" | grep -F 'Sent request to cancel draining'
await '000 001' events 2.log
await 'Unclaimed undefined' whole State Draining

condor_drain -fast -resume-on-completion "$machine"
await '000 001 004 001' events 2.log
test "$(status condor_drain slot1@no-such-machine)" = 1
