#!/bin/sh
echo "leaving with $1"
[ "$1" != kill ] || kill -KILL $$
exit "$1"
