#!/bin/bash
# Saves its state when it is evicted from its first run, and ends at once in its second.
trap 'echo saved >"$1"; exit 1' TERM
if [ -e "$1" ]; then echo resumed; else echo fresh; fi >>"$2"
[ "$(wc -l <"$2")" = 2 ] || { sleep 600 & wait; }
