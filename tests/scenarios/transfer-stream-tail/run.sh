# Streamed output arrives while the job runs. For output that is not streamed there is condor_tail.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

condor_submit stream_output=true stream_error=true here="$PWD" job.sub
condor_submit here="$PWD" job.sub
await 'first line' cat 1.out
await 'a complaint' cat 1.err

await 1 grep -c '^001 ' 2.log
await 'first line' condor_tail 2.0
test ! -s 2.out
test "$(condor_tail -maxbytes 5 2.0)" = line
test "$(condor_tail -no-stdout -stderr 2.0)" = 'a complaint'
test "$(condor_tail -no-stdout 2.0 progress.txt)" = '50%'
test "$(status condor_tail 9.0)" = 1

touch go
for job in 1 2; do
    condor_wait -wait 60 $job.log
    test "$(rows cat $job.out $job.err)" = 'first line|last line|a complaint'
done
