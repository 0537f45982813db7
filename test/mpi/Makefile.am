# SPDX-License-Identifier: BSD-3-Clause
AM_CFLAGS = $(BASE_CFLAGS)

if HAVE_OPENMPI
noinst_PROGRAMS = mpi_check

mpi_check_CPPFLAGS = $(MPI_CPPFLAGS)
mpi_check_LDADD = $(MPI_LIBS)
mpi_check_SOURCES = \
	collectives.c \
	data.c \
	main.c \
	mpi_check.h \
	point_to_point.c \
	windows.c
endif

EXTRA_DIST = test_mpi.sh
