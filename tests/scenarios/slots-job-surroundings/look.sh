#!/bin/sh
env >env.txt
pwd >pwd.txt
nice >nice.txt
[ "$(ulimit -Ss)" = "$(ulimit -Hs)" ] && touch whole-stack
cat "$_CONDOR_JOB_AD" >job.ad
cat "$_CONDOR_MACHINE_AD" >machine.ad
