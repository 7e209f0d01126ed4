#!/bin/sh
if [ "$PWD" = "$_CONDOR_SCRATCH_DIR" ]; then echo sandbox; else echo in place; fi
