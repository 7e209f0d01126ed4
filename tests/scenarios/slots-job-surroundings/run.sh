# What a job finds around it: its variables, its two ads, and nothing of the submitter's that it did not ask for.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

SECRET=hidden WANTED=passed condor_submit job.sub
condor_wait -wait 60 job.log
seen() { sed -n "s/^$1=//p" env.txt; }
scratch=$(seen _CONDOR_SCRATCH_DIR)

test "$(cat pwd.txt)" = "$scratch"
test "$(seen TMPDIR) $(seen TMP) $(seen TEMP) $(seen _CONDOR_JOB_IWD)" = "$scratch $scratch $scratch $scratch"
test "$(seen _CONDOR_JOB_AD) $(seen _CONDOR_MACHINE_AD)" = "$scratch/.job.ad $scratch/.machine.ad"
test "$(seen _CONDOR_SLOT) $(seen BATCH_SYSTEM)" = 'slot1_1 HTCondor'
test "$(seen OMP_NUM_THREADS) $(seen OPENBLAS_NUM_THREADS) $(seen TF_NUM_THREADS)" = '2 2 7'
test "$(seen SECRET)|$(seen WANTED)|$(seen SITE)" = '|passed|north'
test "$(cat nice.txt)" = 5
test -e whole-stack
await gone sh -c "test -e '$scratch' || echo gone"

for line in 'ClusterId = 1' 'ProcId = 0' 'RequestCpus = 2' 'Project = "tides"' 'JobStatus = 2' 'NumJobStarts = 0'; do
    grep -Fx "$line" job.ad
done
for line in 'Cpus = 2' 'Memory = 384' 'Building = "B4"' 'DynamicSlot = true' 'State = "Claimed"'; do
    grep -Fx "$line" machine.ad
done
test "$(condor_q -jobads job.ad -af Project MemoryProvisioned)" = 'tides 384'
test "$(condor_status -ads machine.ad -af Name)" = "$(condor_q -jobads job.ad -af RemoteHost)"
