#!/bin/sh
if [ ! -e state ]; then
    sleep 3
    echo first | tee state >>"$1/steps"
    exit 85
fi
echo second >>"$1/steps"
until [ -e "$1/go" ]; do sleep 0.2; done
