# SPDX-License-Identifier: BSD-3-Clause
AM_CFLAGS = $(BASE_CFLAGS)

if HAVE_OPENMPI
noinst_PROGRAMS = marker mpi_check

marker_CPPFLAGS = $(MPI_CPPFLAGS)
marker_LDADD = $(MPI_LIBS)

mpi_check_CPPFLAGS = $(MPI_CPPFLAGS)
mpi_check_LDADD = $(MPI_LIBS)
mpi_check_SOURCES = \
	collectives.c \
	data.c \
	main.c \
	mpi_check.h \
	point_to_point.c \
	progress.c \
	windows.c
endif

# Not every Open MPI has OpenSHMEM, so the test compiles shmem_spin.c itself.
EXTRA_DIST = enter_node lib.sh shmem_spin.c test_bare.sh test_mpi.sh test_progress.sh
