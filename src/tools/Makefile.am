# SPDX-License-Identifier: BSD-3-Clause
bin_PROGRAMS   = ccbuf_info
dist_man1_MANS = ccbuf_info.1

ccbuf_info_CPPFLAGS = -I$(builddir) -I$(top_srcdir)/src $(UCX_CPPFLAGS) \
	-DCCBUF_MODULE_DIR='"$(libdir)/ucx"'
ccbuf_info_CFLAGS   = $(BASE_CFLAGS)
ccbuf_info_LDADD    = ../libccbuf.la $(UCP_LIBS) $(JANSSON_LIBS) -lanl

# The script that --python runs, as a C string
EXTRA_DIST    = python_probe.py
BUILT_SOURCES = python_probe.inc
CLEANFILES    = python_probe.inc

python_probe.inc: python_probe.py
	$(AM_V_GEN)sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $< >$@

ccbuf_info_SOURCES = \
	advice.c \
	check.c \
	check.h \
	control.c \
	control.h \
	devices.c \
	dump.c \
	dump.h \
	findings.c \
	findings.h \
	job.c \
	job.h \
	keygen.c \
	keygen.h \
	launch.c \
	launch.h \
	loopback.c \
	loopback.h \
	main.c \
	mca.c \
	metrics.c \
	metrics.h \
	model.c \
	model.h \
	module.c \
	module.h \
	node.c \
	node.h \
	options.c \
	options.h \
	output.c \
	output.h \
	loop_ifaces.c \
	loop_ifaces.h \
	pair.c \
	pair.h \
	plan.c \
	plan.h \
	python.c \
	python.h \
	session.c \
	session.h \
	site.c \
	site.h \
	state.c \
	state.h \
	transfers.c \
	transfers.h \
	verdict.c \
	verdict.h
