# One user's jobs start by priority and then by age, and condor_prio changes the order.
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

condor_submit job.sub
test "$(status condor_prio -p 20 1.3)" = 0
test ! -s said
condor_prio +3 1.4
condor_prio -2 1.0
test "$(rows condor_q -af JobPrio)" = '-2|5|0|20|3|0'
condor_q -nobatch | grep -E '^ +1\.3 .* H +20 '
grep -F 'Changing job attribute JobPrio from 0 to 20' job.log
test "$(status condor_prio 1.0)" = 1

condor_release 1
condor_wait -wait 60 job.log
test "$(xargs <order)" = '3 1 4 2 5 0'
