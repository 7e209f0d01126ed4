# The command lines that Parsl, law, Galaxy and Cromwell issue, read by the rules that they read them by.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

# Parsl leaves unset options empty, takes word six of the line that starts with a digit, and removes twice.
condor_submit job.sub arguments=long -a 'requirements =' -a '+projectname =' -a 'machine_count = 1' \
    -a 'leave_in_queue = TRUE' -queue 1 >reply
test "$(awk '/^[0-9]/ { print $6 }' reply)" = 1.
await '1.0 2' condor_q 1.0 99.0 -af:jr JobStatus
condor_rm 1.0
await '1.0 3' condor_q 1.0 -af:jr JobStatus
condor_rm -forcex 1.0
await '' condor_q 1.0 -af:jr JobStatus

# law reads blocks of labelled values, and asks the history for the jobs that the queue lacks.
condor_version | head -1 | grep -E '^\$CondorVersion: [0-9]+\.[0-9]+\.[0-9]+ .+$'
condor_submit job.sub 'arguments=$(code)' -queue code in 0 3 >reply
test "$(tail -1 reply)" = '2 job(s) submitted to cluster 2.'
blocks() { condor_history 2.0 2.1 -limit 2 -af:lng ProcId JobStatus ExitCode HoldReason | awk -v RS= '{ $1 = $1; print }' | sort; }
await 'ProcId = 0 JobStatus = 4 ExitCode = 0 HoldReason = undefined
ProcId = 1 JobStatus = 4 ExitCode = 3 HoldReason = undefined' blocks
test "$(condor_history 2.1 -long -attributes ExitCode,RemoveReason | xargs)" = 'ExitCode = 3'

# Galaxy looks in the log for an event's code beside the padded cluster.
condor_submit job.sub arguments=long getenv=true notification=NEVER -queue 1
await 1 grep -cF '001 (003.' 3.log
condor_rm 3
await 1 grep -cF '009 (003.' 3.log

# Cromwell writes sizes as reals, and takes a job for alive while condor_q of its cluster succeeds.
condor_submit job.sub arguments=0 "Iwd=$PWD" requirements= leave_in_queue=true request_memory=512.0 \
    request_disk=256000.0 -queue 1 | grep -F 'submitted to cluster 4.'
await '4 512 256000' condor_q 4 -af JobStatus RequestMemory RequestDisk
condor_q 4
if condor_q -hold -run; then exit 1; fi
