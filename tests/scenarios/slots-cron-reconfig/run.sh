# STARTD_CRON puts a program's findings in the slots' ads, where START reads them, and condor_reconfig changes a live node.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

probe() { printf 'Healthy = %s\nLabel = "rack 7"\n' "$1" >next; mv next findings; }
probe false
cat >>"$CONDOR_CONFIG" <<END
STARTD_CRON_JOBLIST = probe
STARTD_CRON_probe_EXECUTABLE = /bin/cat
STARTD_CRON_probe_ARGS = $PWD/findings
STARTD_CRON_probe_PREFIX = Node
STARTD_CRON_probe_PERIOD = 1s
STARTD_CRON_probe_MODE = Periodic
Software = "v2"
END
test "$(condor_status -af Software NodeHealthy)" = 'v1 undefined'
test "$(condor_reconfig)" = 'Sent "Reconfig" command to local master'
await 'v2 false rack 7' condor_status -af Software NodeHealthy NodeLabel
test "$(condor_config_val -startd Software)" = '"v2"'

condor_submit job.sub
condor_reschedule
test "$(condor_status -af Start)" = false
test "$(condor_q -af JobStatus)" = 1
probe true
condor_wait -wait 60 job.log
test "$(cat job.out)" = 'rack 7'
