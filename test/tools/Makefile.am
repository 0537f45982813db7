# SPDX-License-Identifier: BSD-3-Clause
AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/contrib/simnic $(UCX_CPPFLAGS)
AM_CFLAGS = $(BASE_CFLAGS)
