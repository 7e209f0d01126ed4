#!/bin/sh
seq 1 50 >low.txt
seq 51 100 >high.txt
