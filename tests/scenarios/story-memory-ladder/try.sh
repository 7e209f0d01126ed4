#!/bin/sh
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
echo "$memory" >>"$2"
[ "$memory" -ge "$1" ]
