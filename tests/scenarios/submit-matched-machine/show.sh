#!/bin/sh
echo "$@" "$TOOLS" "$(cat)"
