# Users share the slots in inverse proportion to their priorities, which condor_userprio sets and shows.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

domain=$(condor_config_val UID_DOMAIN)
running() { condor_q -constraint 'JobStatus == 2' -af AcctGroupUser | sort | uniq -c | xargs; }
record() { condor_userprio -negotiator -allusers -constraint "Name == \"$1@$domain\"" -af "${@:2}"; }

test "$(condor_userprio -setfactor "ann@$domain" 100)" = "The priority factor of ann@$domain was set to 100.000000"
condor_userprio -setfactor "bob@$domain" 300
condor_submit who=ann job.sub
condor_submit who=bob job.sub
condor_release -all
await '6 ann 2 bob' running
await '100.0 6' record ann PriorityFactor ResourcesUsed
await 1 sh -c "condor_userprio -negotiator | grep -cE '^bob@$domain +[0-9.]+ +300.00 +2 '"
await "ann@$domain 6 2|bob@$domain 2 6" rows condor_status -submitters \
    -constraint 'RunningJobs > 0' -af Name RunningJobs IdleJobs
await 6 sh -c "condor_status -af AccountingGroup | grep -c '^ann@'"

condor_rm -all
await '' condor_q -af ProcId
test "$(condor_userprio -setprio "bob@$domain" 10)" = "The priority of bob@$domain was set to 10.000000"
test "$(record bob 'Priority > 2900')" = true
test "$(condor_userprio -resetusage "bob@$domain")" = "The accumulated usage of bob@$domain was reset"
test "$(status condor_userprio -setfactor ann 5)" = 1
