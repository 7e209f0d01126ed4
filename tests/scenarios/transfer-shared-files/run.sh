# A job runs in place on a node of its FileSystemDomain, and in a sandbox elsewhere, unless it forbids transfer.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

condor_submit node=near transfer=IF_NEEDED job.sub
condor_submit node=far transfer=IF_NEEDED job.sub
condor_submit node=near transfer=YES job.sub
condor_submit node=near transfer=NO job.sub
condor_submit node=far transfer=NO job.sub
for job in 1 2 3 4; do condor_wait -wait 60 $job.log; done

test "$(cat 1.out 2.out 3.out 4.out | xargs)" = 'in place sandbox sandbox in place'
test "$(grep -l '^040 ' [1-4].log | xargs)" = '2.log 3.log'
test "$(condor_q 5 -af JobStatus FileSystemDomain)" = '1 campus'
condor_q 5 -af:r Requirements | grep -F '(TARGET.FileSystemDomain == MY.FileSystemDomain)'

# With nothing transferred, what is missing shows only when the job starts.
touch gone.txt
mkdir gone
condor_submit node=near transfer=NO hold=true input=gone.txt job.sub
condor_submit node=near transfer=NO hold=true folder=gone job.sub
cp where.sh gone.sh
condor_submit node=near transfer=NO hold=true program=gone.sh job.sub
rm -r gone.txt gone gone.sh
condor_release 6 7 8
await '5 8 2' condor_q 6 -af JobStatus HoldReasonCode HoldReasonSubCode
await '5 7 2' condor_q 7 -af JobStatus HoldReasonCode HoldReasonSubCode
await '5 6 2' condor_q 8 -af JobStatus HoldReasonCode HoldReasonSubCode
condor_q 8 -af HoldReason | grep -E "^Error from slot1_[0-9]@near: Failed to execute '.*gone.sh'.*No such file"
await '000 013 021 004 012' events 6.log

# remote_initialdir moves the job, and not its output.
mkdir elsewhere
condor_submit executable=/bin/pwd should_transfer_files=no remote_initialdir="$PWD/elsewhere" output=moved.out \
    log=moved.log -queue 1
condor_wait -wait 60 moved.log
test "$(cat moved.out)" = "$PWD/elsewhere"
