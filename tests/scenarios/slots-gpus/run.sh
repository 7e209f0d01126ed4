# GPUs and other named resources are assigned one by one, shown to the job, and chosen by their properties.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

free() { condor_status -constraint PartitionableSlot -af GPUs Cameras; }
test "$(free)" = '3 2'
test "$(condor_status -af TotalGPUs DetectedGPUs)" = '3 GPU-aa,GPU-bb,GPU-cc'

condor_submit request_gpus=1 'require_gpus=Capability >= 8' job.sub
await 'GPU-cc GPU-cc none' cat 1.out
condor_submit request_gpus=2 request_cameras=1 job.sub
await 'GPU-aa,GPU-bb GPU-aa,GPU-bb front' cat 2.out
condor_submit request_gpus=1 gpus_minimum_memory=30GB job.sub
condor_submit job.sub
await 1 grep -sc . 4.out
test "$(grep -c GPU- 4.out)" = 0

await '0 1' free
await 'GPU-aa,GPU-bb front 2' condor_q 2 -af AssignedGPUs AssignedCameras GPUsProvisioned
test "$(condor_q 3 -af JobStatus)" = 1
touch go
condor_wait -wait 60 jobs.log
test "$(cat 3.out)" = 'GPU-cc GPU-cc none'
grep -E '^\s+GPUs +: +2 +2 "GPU-aa,GPU-bb"' jobs.log
grep -E '^\s+Cameras +: +1 +1 "front"' jobs.log
await '3 2' free
