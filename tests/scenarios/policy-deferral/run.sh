# A deferred job starts no earlier than its time, one that missed its window never does, and cron_* picks the next time.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
status() { "$@" >said 2>&1 && echo 0 || echo $?; }

start=$(($(date +%s) + 3))
condor_submit deferral_time=$start deferral_window=120 job.sub
condor_submit deferral_time=$((start - 600)) job.sub
condor_submit deferral_time=$((start - 600)) deferral_window=3600 job.sub
condor_submit cron_minute=30 cron_hour=4 cron_day_of_month=29 cron_month=2 job.sub
test "$(condor_q 4 -af CronMinute CronHour CronDayOfMonth CronMonth)" = '30 4 29 2'
condor_submit cron_minute=half job.sub
test "$(status condor_submit deferral_time=-5 job.sub)" = 1

condor_wait -wait 60 1.log
test "$(cat 1.out)" -ge $start
condor_wait -wait 60 3.log
test "$(condor_q 2 -af NumJobStarts)" = 0
await '5 25' condor_q 5 -af JobStatus HoldReasonCode
await '1 02-29 04:30' condor_q 4 -af JobStatus 'formatTime(DeferralTime, "%m-%d %H:%M")'
