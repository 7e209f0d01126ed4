#!/bin/sh
pwd
echo "$1"
echo "$COLOUR"
exit 4
