#!/bin/bash
# Notes each signal, and leaves on any but SIGHUP.
trace=$1
for name in TERM ALRM USR1 USR2; do trap "echo $name >>$trace; exit 0" $name; done
trap "echo HUP >>$trace" HUP
echo ready >>"$trace"
while :; do sleep 600 & wait $!; done
