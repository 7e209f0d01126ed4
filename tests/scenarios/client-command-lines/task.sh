#!/bin/sh
[ "$1" != long ] || exec sleep 300
exit "$1"
