# Each way in which a transfer fails has its hold code, and a released job gets through once the cause is gone.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }

head -c 3000000 /dev/zero >big.dat
touch later.txt
condor_submit transfer_input_files=later.txt hold=true job.sub
rm later.txt
condor_release 1
condor_submit transfer_output_files=absent.txt job.sub
condor_submit transfer_input_files=big.dat max_transfer_input_mb=1 job.sub
condor_submit size=3000000 max_transfer_output_mb=1 job.sub
condor_submit transfer_input_files="file://$PWD/absent.txt" job.sub

await '5 13 2' condor_q 1 -af JobStatus HoldReasonCode HoldReasonSubCode
condor_q 1 -af HoldReason | grep -E '^Transfer input files failure at access point .*later.txt.*No such file or directory'
await '000 013 021 004 012' events 1.log
await '5 12 2' condor_q 2 -af JobStatus HoldReasonCode HoldReasonSubCode
condor_q 2 -af HoldReason | grep -E '^Transfer output files failure at execution point .*absent.txt'
await '000 001 021 004 012' events 2.log
await '5 32' condor_q 3 -af JobStatus HoldReasonCode
await '5 33' condor_q 4 -af JobStatus HoldReasonCode
await '5 13' condor_q 5 -af JobStatus HoldReasonCode
test "$(condor_q 1 -af NumHoldsByReason.TransferInputError NumJobStarts NumShadowStarts)" = '1 0 1'

touch later.txt
condor_qedit 2 TransferOutput '"made.dat"'
condor_release 1 2
for job in 1 2; do condor_wait -wait 60 $job.log; done
