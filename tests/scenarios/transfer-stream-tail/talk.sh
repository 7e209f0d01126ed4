#!/bin/sh
echo 50% >progress.txt
echo 'a complaint' >&2
echo 'first line'
until [ -e "$1" ]; do sleep 0.2; done
echo 'last line'
