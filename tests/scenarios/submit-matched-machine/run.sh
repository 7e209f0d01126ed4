# $$() takes values from the matched slot, job_machine_attrs records them, and a retry can use that to move on.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

condor_submit expand.sub
condor_submit 'arguments=$$(NoSuchThing)' executable=/bin/echo -queue 1
condor_submit move.sub

condor_wait -wait 60 expand.log
test "$(cat expand.out)" = 'oak 3 fallback 30 /opt/oak from oak'
await 'oak 3' condor_history 1 -af MATCH_Wood MATCH_Shelf
condor_history 1 -af Arguments | grep -F '$$(Wood)'
condor_history 1 -af MATCH_EXP_Arguments | grep -Fx 'oak 3 fallback 30'

await 5 condor_q 2 -af JobStatus
test "$(condor_q 2 -af HoldReason)" = 'Cannot expand $$ expression (NoSuchThing).'

await '4 2' condor_history 3 -af JobStatus NumJobStarts
test "$(condor_history 3 -af MachineAttrMachine1 MachineAttrMachine0)" = "$(grep -oP 'SlotName: .*@\K.*' move.log | xargs)"
test "$(condor_history 3 -af MachineAttrWood0 MachineAttrWood1 | xargs -n1 | sort | xargs)" = 'elm oak'
test "$(condor_history 3 -af MachineAttrCpus0 MachineAttrSlotWeight0)" = '1 1'
