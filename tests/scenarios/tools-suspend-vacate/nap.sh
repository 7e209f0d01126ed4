#!/bin/sh
echo $$ >>pids
exec sleep 600
