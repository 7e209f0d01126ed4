#!/bin/sh
echo "$CUDA_VISIBLE_DEVICES $_CONDOR_AssignedGPUs ${CAMERA:-none}"
until [ -e go ]; do sleep 0.2; done
