#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
#
# Generates configure and the Makefile templates in a git checkout.
set -eu

cd "$(dirname "$0")"
exec autoreconf --install --force
