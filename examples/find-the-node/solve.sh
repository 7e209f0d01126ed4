#!/bin/sh
if [ "$HAS_SOLVER" != yes ]; then
    echo "solver: not installed on $NODE" >&2
    exit 127
fi
echo "$1 squared is $(($1 * $1)), solved on $NODE"
