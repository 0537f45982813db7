# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4

# One folder a line, each after those that it links with.
SUBDIRS = .
SUBDIRS += contrib/simnic
SUBDIRS += src
SUBDIRS += src/tools
SUBDIRS += test/bench
SUBDIRS += test/common
SUBDIRS += test/fuzz
SUBDIRS += test/gtest
SUBDIRS += test/mpi
SUBDIRS += test/simnic
SUBDIRS += test/tools

EXTRA_DIST = LICENSE autogen.sh contrib/dev contrib/dev.d \
	contrib/environment.txt contrib/vm test/clients test/dev test/perftest \
	test/seal test/vm

# All but the tests, which take far longer to compile, plus TEST_DIRS.
.PHONY: product
product: config.h
	@for dir in $(filter-out . test/%,$(SUBDIRS)) $(TEST_DIRS); do \
	    $(MAKE) $(AM_MAKEFLAGS) -C $$dir || exit; \
	done
