#!/bin/bash
trap 'echo warned >>trace' TERM
echo started >>trace
while [ "$(grep -c started trace)" = 1 ]; do sleep 600 & wait $!; done
