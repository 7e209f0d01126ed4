#!/bin/sh
set -e
name=$(cat /etc/image-name)
echo "The commonest word, as counted in $name:"
tr ' ' '\n' < "$1" | sort | uniq -c | sort -rn | head -n 1
