# SPDX-License-Identifier: BSD-3-Clause
ACLOCAL_AMFLAGS = -I config/m4

# One folder a line, each after those that it links with.
SUBDIRS = .

EXTRA_DIST = LICENSE autogen.sh

# All but the tests, which take far longer to compile.
.PHONY: product
product: config.h
	@for dir in $(filter-out . test/%,$(SUBDIRS)); do \
	    $(MAKE) $(AM_MAKEFLAGS) -C $$dir || exit; \
	done
