# What a site adds to every job: SUBMIT_ATTRS, default requests, appended clauses, and transforms in both forms.
events() { grep -oE '^0[0-9]{2}' "$1" | grep -vE '006|040' | xargs; }
status() { "$@" >said 2>&1 && echo 0 || echo $?; }
rows() { "$@" | paste -sd'|'; }

condor_submit job.sub
condor_submit 'MY.Site="own"' request_memory=64 'MY.Long=true' job.sub
test "$(rows condor_q -af Site Budget RequestMemory RequestDisk)" = 'north 12 300 5000|own 12 64 5000'
condor_q 1 -af:r Requirements | grep -F 'TARGET.Healthy =!= false'
test "$(condor_q 1 -af:r Rank)" = 'TARGET.Memory'
test "$(rows condor_q -af Tier WallLimit)" = 'short 3600|long 86400'

# The environment overrides the configuration for one submission.
_CONDOR_Site='"south"' condor_submit job.sub
test "$(condor_q 3 -af Site)" = south

test "$(status condor_submit request_cpus=9 job.sub)" = 1
grep -F '9 cores is too many' said
test "$(status condor_submit request_cpus=5 job.sub)" = 0
grep -F 'Big jobs wait longer' said

# Jobs that ask for it have some of their attributes follow each event in the log.
condor_submit 'job_ad_information_attrs=Site, Budget' submit_event_notes='first try' log=job.log job.sub
test "$(events job.log)" = '000 028'
grep -Fx 'Site = "north"' job.log
grep -Fx '    first try' job.log
