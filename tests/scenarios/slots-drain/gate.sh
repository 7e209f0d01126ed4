#!/bin/sh
# Runs until the file that it is given exists.
until [ -e "$1" ]; do sleep 0.2; done
