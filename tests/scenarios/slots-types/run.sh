# Slot types divide a machine by shares and amounts, and each type has its own START and attributes.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
rows() { "$@" | paste -sd'|'; }

test "$(rows condor_status -af SlotID SlotTypeID SlotType Cpus Memory Role)" = \
    '1 1 Static 2 2048 big|2 2 Static 1 512 small|3 2 Static 1 512 spare|4 3 Partitionable 4 1024 any'
test "$(condor_status -constraint 'SlotID == 1' -af TotalCpus TotalMemory TotalSlots TotalSlotCpus)" = '8.0 4096 4 2'

condor_submit request_memory=2000 'MY.Big=true' job.sub
condor_submit request_memory=2000 job.sub
condor_submit 'requirements=Role == "spare"' job.sub
condor_submit request_cpus=3 request_memory=100 job.sub
host=$(condor_config_val FULL_HOSTNAME)
await "slot1@$host|undefined|slot3@$host|slot4_1@$host" rows condor_q -af RemoteHost
await '1.0 Static|3.0 Static|4.0 Dynamic' rows condor_status -constraint 'Activity == "Busy"' -af JobId SlotType

# A partitionable slot sums up its dynamic ones.
await '1 896 1 3 Claimed' condor_status -constraint PartitionableSlot \
    -af Cpus Memory NumDynamicSlots 'sum(ChildCpus)' 'ChildState[0]'
test "$(rows condor_status -avail -af SlotID)" = '2|4'
condor_status -total | grep -E '^ +Total +5 +0 +3 +2 '
await '2 2048' condor_q 1 -af CpusProvisioned MemoryProvisioned
