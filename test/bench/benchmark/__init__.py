# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark, which ../README.md describes.

tables says what to measure and compare, in the terms of plan. measure runs the C
programs on a machine, and report and plots show the figures.
"""
