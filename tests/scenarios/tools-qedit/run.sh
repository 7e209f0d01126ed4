# condor_qedit in each of its forms, and the queries that scripts make of the result.
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

condor_submit job.sub
condor_submit job.sub

test "$(condor_qedit 1 Stage '"two"' Tries 3)" = \
    $'Set attribute "Stage" for 3 matching jobs.\nSet attribute "Tries" for 3 matching jobs.'
condor_qedit 1.1 Tries=4 'Double=Tries * 2'
condor_qedit -constraint 'ProcId == 2' Last true
condor_qedit "$(id -un)" Seen 1
test "$(rows condor_q 1 -af Stage Tries Double Last Seen)" = \
    'two 3 undefined undefined 1|two 4 8 undefined 1|two 3 undefined true 1'
test "$(condor_q 1.1 -af:r Double)" = 'Tries * 2'
test "$(condor_q 1.1 -af:V Stage)" = '"two"'

for refused in 'ClusterId 5' 'ProcId 5' 'Tries 3+' 'Tries'; do
    test "$(status condor_qedit 1.0 $refused)" = 1
done
test "$(status condor_qedit 9.0 Tries 1)" = 1
test "$(status condor_qedit -constraint false Tries 1)" = 1

test "$(rows condor_q -const 'Last' -af:j JobStatus)" = '1.2 5|2.2 5'
test "$(rows condor_q --constraint Last --autoformat ClusterId)" = '1|2'
test "$(condor_q -limit 2 -af ProcId | wc -l)" = 2
test "$(condor_q 2.1 -l -attributes HoldReasonCode | xargs)" = 'HoldReasonCode = 15'
test "$(condor_q -held -af:t ProcId HoldReason | head -1)" = $'0\tsubmitted on hold at user\'s request'
test "$(condor_q 9 -json)" = ''
test "$(condor_q -run -af ProcId)" = ''
test "$(status condor_q -no-such-flag)" = 1

# An edit to what the job runs takes effect at its next start.
condor_qedit 2.0 Args '"after"'
condor_release 2.0
condor_wait -wait 60 job.log 2.0
test "$(cat 2.0.out)" = after
