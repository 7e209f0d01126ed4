#!/bin/sh
# Prints how many primes there are in the given thousand.
seq "$(($1 * 1000))" "$(($1 * 1000 + 999))" | factor | awk 'NF == 2 { n++ } END { print n }'
