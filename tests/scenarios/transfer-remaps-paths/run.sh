# Where files land: remaps, preserve_relative_paths, standard input, file:// inputs and initialdir.
await() {  # await TEXT COMMAND...: wait for COMMAND to print TEXT
    local deadline=$((SECONDS + 60))
    while [ "$("${@:2}")" != "$1" ]; do ((SECONDS < deadline)) || return 1; sleep 0.2; done
}

mkdir -p data/deep results run/logs
echo one >data/deep/a.txt
echo two >data/b.txt
echo 'from a URL' >far.txt
echo 'read me' >run/in.txt

condor_submit remaps.sub
condor_submit paths.sub
condor_submit here="$PWD" url.sub
condor_submit stdin.sub
condor_wait -wait 60 -num 4 jobs.log

test "$(cat results/first.1 renamed.txt kept.txt results/inner.txt | xargs)" = 'a b c d'
test ! -e a.txt
test ! -e b.txt
test ! -e unlisted.txt

test "$(xargs <paths.out)" = 'data/b.txt data/deep/a.txt'
test "$(cat made/here/sum.txt | xargs)" = 'one two'
test ! -e sum.txt

test "$(cat url.out)" = 'from a URL'
test "$(cat run/logs/both.txt | xargs)" = 'READ ME and stderr'
grep -E '^040 \(001.* Finished transferring output files' jobs.log
await '8.0 true' condor_history 1 -af BytesSent 'TransferInFinished <= JobCurrentStartTransferOutputDate'
await 8.0 condor_history 4 -af BytesRecvd
