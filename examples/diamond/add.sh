#!/bin/sh
# Prints the sum of the numbers in some files, whose names commas may separate.
cat $(echo "$@" | tr , ' ') | awk '{ sum += $1 } END { print sum }'
